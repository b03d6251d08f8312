// What the samples in the manual take to be there.
#pragma once

#include <spool/spool.h>

#include <complex>
#include <iostream>

using namespace spool;  // NOLINT(google-build-using-namespace)

extern const Tensor x, y, w, rows, direction, images, labels, start, sequence, example;
extern Generator rng;
extern nn::Sequential net;
extern nn::Adam adam;
extern nn::BatchStream<2> stream;
Tensor f(const Tensor&);
