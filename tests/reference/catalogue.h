// Evaluates the expressions of the cases through the public functions.
#pragma once

#include <spool/spool.h>

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

namespace spool {

// All of these throw on what they do not know: a dtype, an op, an option or an argument too many.

DType DTypeNamed(const std::string& name);

// A number, a bool, "nan", "inf" or "-inf".
double RealOf(const nlohmann::json& entry);

Tensor Evaluate(const nlohmann::json& expression, const std::vector<Tensor>& inputs);

}  // namespace spool
