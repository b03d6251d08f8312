// Modules: plain structs that hold variables and name their parts.
//
//   struct Net {
//     nn::Linear hidden, out;
//     void Visit(nn::Visitor& visit) {
//       visit("hidden", hidden);
//       visit("out", out);
//     }
//   };
//
// Copying a module shares its variables.
#pragma once

#include <spool/abstract/flag.h>
#include <spool/abstract/variable.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace spool::nn {

class Visitor;

template <class T>
concept Module = requires(T module, Visitor& visit) {
  module.Visit(visit);
};

// Walks a module, and calls a function with each parameter and its dotted name, such as "hidden.weight".
class Visitor {
 public:
  using Callback = std::function<void(const std::string& name, Variable& parameter)>;

  using ModeCallback = std::function<void(Flag& training)>;

  // Either may be empty.
  explicit Visitor(Callback callback, ModeCallback on_mode = {})
      : callback_(std::move(callback)), on_mode_(std::move(on_mode)) {}

  // For a module that works differently in training: the flag that SetTraining is to set.
  void TrainingMode(Flag& training) {
    if (on_mode_) on_mode_(training);
  }

  // An undefined variable, such as an absent bias, is skipped.
  void operator()(std::string_view name, Variable& parameter);

  template <Module Part>
  void operator()(std::string_view name, Part& part) {
    const size_t outer = Enter(name);
    part.Visit(*this);
    prefix_.resize(outer);
  }

  // The parts are named by their positions: "blocks.0.weight".
  template <class Part>
  void operator()(std::string_view name, std::vector<Part>& parts) {
    const size_t outer = Enter(name);
    for (size_t i = 0; i < parts.size(); ++i) (*this)(std::to_string(i), parts[i]);
    prefix_.resize(outer);
  }

  template <class Part>
  void operator()(std::string_view name, std::optional<Part>& part) {
    if (part.has_value()) (*this)(name, *part);
  }

 private:
  // Gives the length of the prefix before.
  size_t Enter(std::string_view name);

  Callback callback_;
  ModeCallback on_mode_;
  std::string prefix_;
};

struct NamedParameter {
  std::string name;
  Variable variable;
};

}  // namespace spool::nn

namespace spool::internal {
std::vector<nn::NamedParameter> CollectParameters(const std::function<void(nn::Visitor&)>& walk);
}  // namespace spool::internal

namespace spool::nn {

// The parameters in the order of the visit. One that several parts share comes once, under its first name.
template <Module M>
std::vector<NamedParameter> NamedParameters(const M& module) {
  // Visit is not const because some visitors replace variables. This one only looks.
  return internal::CollectParameters([&](Visitor& visit) { const_cast<M&>(module).Visit(visit); });
}

template <Module M>
std::vector<Variable> Parameters(const M& module) {
  std::vector<Variable> parameters;
  for (NamedParameter& named : NamedParameters(module)) parameters.push_back(std::move(named.variable));
  return parameters;
}

// Puts all the parts of `module` in training mode, as they start, or in evaluation mode.
template <Module M>
void SetTraining(const M& module, bool training) {
  Visitor set({}, [training](const Flag& flag) { flag.Set(training); });
  const_cast<M&>(module).Visit(set);
}

}  // namespace spool::nn
