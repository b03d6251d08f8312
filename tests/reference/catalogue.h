// Evaluates the expressions of the reference cases through the public functions.
#pragma once

#include <spool/spool.h>

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

namespace spool {

DType DTypeNamed(const std::string& name);

// Whether every op in `expression` has a public function.
bool InCatalogue(const nlohmann::json& expression);

// An unknown option gives an error.
Tensor Evaluate(const nlohmann::json& expression, const std::vector<Tensor>& inputs);

}  // namespace spool
