// Real and Lift: differentiate C++ that is templated on its scalar. Only a program that includes this header needs
// Eigen. Include it before that code.
#pragma once

#include <spool/scalar/eigen_traits.h>
#include <spool/scalar/lift.h>
#include <spool/scalar/real_math.h>
#include <spool/scalar/real_number.h>
