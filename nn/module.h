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
// Copying a module shares its variables. So does assigning one of them to another, which ties the two weights.
#pragma once

#include <spool/abstract/flag.h>
#include <spool/abstract/layer_path.h>
#include <spool/abstract/variable.h>

#include <absl/functional/function_ref.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace spool::internal {

// What a clone or a checkpoint must know of a variable.
struct StateRole {
  enum Kind : uint8_t {
    kParameter,
    kBuffer,
    kStatistic,  // A buffer that stays in f32 for an f16 or bf16 module.
    kGenerator,
    kSlot,    // State for the parameter `subject`, named "state.<its position>.<slot>". It starts as zeros.
    kSize,    // It is not loaded, and must have the value that was saved.
    kOption,  // It is not loaded. If it differs from the value that was saved, it is what `subject` gets.
  };

  Kind kind = kBuffer;
  Variable subject = {};
  std::string slot = {};
  // Whether it is among the module's buffers, or only in its checkpoints.
  bool listed = true;
  // The number of ranks that each have a shard of the slot.
  int shards = 1;
};

}  // namespace spool::internal

namespace spool::nn {

class Visitor;

template <class T>
concept Module = requires(T& module, Visitor& visit) {
  module.Visit(visit);
};

// Walks a module, and calls a function with each variable and its dotted name, such as "hidden.weight".
class Visitor {
 public:
  // Gets a variable and its dotted name.
  using Callback = std::function<void(const std::string& name, Variable& variable)>;

  // Any may be empty.
  struct Callbacks {
    // These get each parameter, and each buffer.
    Callback on_parameter = {};
    Callback on_buffer = {};
    // Gets the flag of each part that has a training mode.
    std::function<void(Flag& training)> on_mode = {};
    // For the library's own use. If set, it gets every variable, in place of the first two.
    std::function<void(const std::string& name, Variable& variable, const internal::StateRole& role)> on_state = {};
    // For the library's own use. It gets each weight that may have 8 bits, before the others do.
    std::function<void(const std::string& name, Variable& weight, Variable& scales)> on_matrix = {};
  };

  // Pass it to a module's Visit to start the walk.
  explicit Visitor(Callbacks callbacks);

  // An undefined variable, such as an absent bias, is skipped.
  void operator()(std::string_view name, Variable& parameter) {
    State(name, parameter, {internal::StateRole::kParameter});
  }
  // For a variable that is saved, but not trained.
  void Buffer(std::string_view name, Variable& buffer) { State(name, buffer, {internal::StateRole::kBuffer}); }
  // For a buffer that follows the data through AssignStatistics. A clone in f16 or bf16 keeps it in f32.
  void Statistic(std::string_view name, Variable& buffer) { State(name, buffer, {internal::StateRole::kStatistic}); }
  // For the library's own use.
  void Matrix(std::string_view name, Variable& weight, Variable& scales);
  void Locate(const internal::LayerPath& path) const;
  void State(std::string_view name, Variable& variable, const internal::StateRole& role) const;
  // For a module that works differently in training: the flag that SetTraining is to set.
  void TrainingMode(Flag& training) const {
    if (callbacks_.on_mode) callbacks_.on_mode(training);
  }

  // Visits a part that is a module itself.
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

  // An empty one is skipped.
  template <class Part>
  void operator()(std::string_view name, std::optional<Part>& part) {
    if (part.has_value()) (*this)(name, *part);
  }

 private:
  // Gives the length of the prefix before.
  size_t Enter(std::string_view name);

  Callbacks callbacks_;
  std::string prefix_;
  uint64_t serial_;
};

// Refers to any module, for the functions that leave its structure alone. It is meant for parameters.
class ModuleRef {
 public:
  // Visit is not const only because Clone replaces variables through it.
  template <Module M>
  ModuleRef(const M& module)
      : module_(const_cast<M*>(&module)), visit_([](void* it, Visitor& visit) { static_cast<M*>(it)->Visit(visit); }) {}

  // Calls the module's Visit.
  void Walk(Visitor::Callbacks callbacks) const {
    Visitor visit(std::move(callbacks));
    visit_(module_, visit);
  }

 private:
  void* module_;
  void (*visit_)(void*, Visitor&);
};

// A variable of a module.
struct NamedVariable {
  // Such as "hidden.weight".
  std::string name;
  // It shares the module's cell.
  Variable variable;
};

// The parameters in the order of the visit, frozen ones too. One that several parts share comes once, under its first
// name.
std::vector<NamedVariable> NamedParameters(ModuleRef module);
std::vector<Variable> Parameters(ModuleRef module);
// The parameters and the buffers. A shared one comes under each of its names.
std::vector<NamedVariable> NamedVariables(ModuleRef module);

// Puts all the parts of `module` in training mode, as they start, or in evaluation mode.
void SetTraining(ModuleRef module, bool training);

// Optimizers leave frozen parameters alone, and compute no gradients for them.
void SetFrozen(ModuleRef module, bool frozen);

// AssignAll for running statistics, such as BatchNorm's. Within Minimize, the new values last only if the step neither
// fails nor is skipped. Gives a tensor that carries any error, and does not wait for a GPU.
Tensor AssignStatistics(absl::Span<const Variable> variables, absl::Span<const Tensor> values);

// A table of the variables, with their dtypes and shapes, and the totals.
std::string Summary(ModuleRef module);

// While one lasts, the layers that this thread makes draw nothing, and the weights that they would have drawn take no
// memory. Those are NaN until they are loaded.
class SkipInit {
 public:
  SkipInit();
  SkipInit(const SkipInit&) = delete;
  SkipInit& operator=(const SkipInit&) = delete;
  ~SkipInit();

  // Whether this thread is inside one.
  static bool active();
};

struct CloneOptions {
  // Where the clone's variables go. Where they were, if absent.
  Device device = {};
  // The dtype of the clone's floating variables. A value that is too large for it is an error.
  std::optional<DType> dtype = {};
};

}  // namespace spool::nn

namespace spool::internal {
// Gives `copy` variables and flags of its own.
void Detach(nn::ModuleRef copy, const nn::CloneOptions& options);
}  // namespace spool::internal

namespace spool::nn {

// A module with the same values, modes and ties, which shares no variable with `module`. It draws from the same
// generators. This also moves a model, before you make its optimizer:  net = nn::Clone(net, {.device = "cuda"});
template <Module M>
M Clone(const M& module, const CloneOptions& options = {}) {
  M copy = module;
  internal::Detach(copy, options);
  return copy;
}

}  // namespace spool::nn
