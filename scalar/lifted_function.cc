#include <spool/base/message.h>
#include <spool/graph/key.h>
#include <spool/ir/evaluate.h>
#include <spool/scalar/lifted_function.h>
#include <spool/scalar/linearization.h>

#include <algorithm>
#include <numeric>

namespace spool::internal {
namespace {

// Where one mode has this many times the sweeps of the other, it is taken to be the dearer.
constexpr int64_t kClearMargin = 4;

// The entries of `all`, which has the elements of every shape, that belong to the shapes which are `chosen`.
PooledVector<ScalarId> ElementsOf(const PooledVector<int>& chosen, const Shapes& shapes,
                                  absl::FunctionRef<ScalarId(int64_t)> all) {
  PooledVector<ScalarId> ids;
  ids.reserve(CountElements(shapes));
  for (const int i : chosen) {
    const int64_t first = CountElements(absl::MakeConstSpan(shapes).first(i));
    for (int64_t j = 0; j < shapes[i].Product(); ++j) ids.push_back(all(first + j));
  }
  return ids;
}

template <class Product>
PooledVector<double> InCheaperMode(ScalarArithmetic& arithmetic, const Linearization<ScalarArithmetic>& slopes,
                                   const Product& product) {
  return product.rows <= std::ssize(product.to) ? slopes.ByRows(arithmetic, product)
                                                : slopes.ByColumns(arithmetic, product);
}

// Structural zeros decide what a way costs, so each that might be the cheapest is built.
template <class Product>
PooledVector<ScalarId> InCheaperMode(ScalarBuilder& builder, Linearization<ScalarBuilder> slopes,
                                     const Product& product) {
  if (product.rows == 1) return slopes.ByRows(builder, product);
  const int64_t columns = std::ssize(product.to);
  ScalarBuilder start = builder;
  PooledVector<ScalarId> best;
  ScalarId least = INT32_MAX;
  for (const bool contracted : {false, true}) {
    if (contracted) slopes.Contract(start, product);
    for (const bool by_rows : {true, false}) {
      if (by_rows ? kClearMargin * columns < product.rows : kClearMargin * product.rows < columns) continue;
      ScalarBuilder trial = start;
      PooledVector<ScalarId> results = by_rows ? slopes.ByRows(trial, product) : slopes.ByColumns(trial, product);
      const ScalarId size = trial.Finish(results).size();
      if (size >= least) continue;
      least = size;
      best = std::move(results);
      builder = std::move(trial);
    }
  }
  return best;
}

}  // namespace

int64_t CountElements(absl::Span<const Shape> shapes) {
  int64_t count = 0;
  for (const Shape& shape : shapes) count += shape.Product();
  return count;
}

// A function on one batch.
template <class Arithmetic>
class LiftedFunction::Application {
 public:
  using Value = typename Arithmetic::Value;

  void Run() const {
    const int64_t rows = function.SharingSlopes(batch);
    for (int64_t example = 0; example < batch.size(); example += rows) {
      if (function.parent_ == nullptr) {
        RunRecording(example);
      } else if (function.derivative_.has_value()) {
        RunDerivative(example, rows);
      } else {
        RunBound(example);
      }
    }
  }

  const LiftedFunction& function;
  Arithmetic& arithmetic;
  const RecordedPath& path;
  const ScalarBatch& batch;
  absl::Span<const Value* const> inputs;
  absl::Span<Value* const> outputs;

 private:
  const Value* Input(int i, int64_t example) const { return inputs[i] + batch.OffsetOf(i, example); }

  // The value of each node of `graph`, which takes the first few inputs. They may be in `room`.
  const Value* Replayed(const ScalarGraph& graph, int64_t example, PooledVector<Value>& room) const {
    room.reserve(graph.size());
    room.push_back(0);
    for (int i = 0; std::ssize(room) < ScalarGraph::Input(graph.num_inputs); ++i)
      room.insert(room.end(), Input(i, example), Input(i, example) + function.inputs_[i].Product());
    if constexpr (std::is_same_v<Value, double>) {
      // An eager call has just recorded these.
      const double* const recorded = function.site_->first_values().data();
      if (&graph == &function.site_->first()->trace.graph &&
          std::memcmp(room.data(), recorded, room.size() * sizeof(double)) == 0)
        return recorded;
    }
    room.resize(graph.size());
    ReplayScalars(arithmetic, graph, room.data());
    return room.data();
  }

  // Gives an example's outputs their elements, of which there are `element(position)`.
  template <class Element>
  void Store(int64_t example, const Element& element) const {
    int64_t position = 0;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const int64_t size = function.outputs_[i].Product();
      for (int64_t j = 0; j < size; ++j) outputs[i][example * size + j] = element(position++);
    }
  }

  void RunRecording(int64_t example) const {
    const ScalarGraph& graph = path.trace.graph;
    PooledVector<Value> room;
    const Value* const values = Replayed(graph, example, room);
    Store(example, [&](int64_t i) { return values[graph.outputs[i]]; });
  }

  void RunDerivative(int64_t example, int64_t rows) const {
    const LiftedFunction& parent = *function.parent_;
    const Derivative& derivative = *function.derivative_;
    const bool takes_recording = parent.parent_ == nullptr && std::is_same_v<Value, double>;
    const std::shared_ptr<const RegisterProgram> program = takes_recording ? nullptr : parent.ProgramFor(path);
    const ScalarGraph& graph = takes_recording ? path.trace.graph : program->graph();
    const auto moving = ElementsOf(derivative.inputs, parent.inputs_, ScalarGraph::Input);
    const auto moved = ElementsOf(derivative.outputs, parent.outputs_, [&](int64_t i) { return graph.outputs[i]; });

    using Slopes = Linearization<Arithmetic>;
    PooledVector<typename Slopes::Seed> seeds;
    seeds.reserve(rows + std::max(moving.size(), moved.size()));
    for (int64_t row = 0; row < rows; ++row) {
      size_t column = 0;
      for (auto i = static_cast<int>(parent.inputs_.size()); i < std::ssize(inputs); ++i) {
        for (const Value seed : absl::MakeSpan(Input(i, example + row), function.inputs_[i].Product())) {
          if (seed != 0) seeds.push_back({row, column, seed});
          ++column;
        }
      }
    }
    PooledVector<Value> room;
    const Slopes slopes(arithmetic, graph, Replayed(graph, example, room), moving);
    const typename Slopes::Product product{derivative.forward, derivative.forward ? moving : moved,
                                           derivative.forward ? moved : moving, rows, seeds};
    const PooledVector<Value> results = InCheaperMode(arithmetic, slopes, product);
    for (int64_t row = 0; row < rows; ++row)
      Store(example + row, [&](int64_t i) { return results[row * product.to.size() + i]; });
  }

  void RunBound(int64_t example) const {
    const std::vector<Binding>& bindings = function.bindings_;
    PooledVector<PooledVector<Value>> constants(bindings.size());
    PooledVector<const Value*> given;
    for (size_t i = 0; i < bindings.size(); ++i) {
      if (!bindings[i].constant.has_value()) {
        given.push_back(Input(bindings[i].input, example));
        continue;
      }
      for (const double element : *bindings[i].constant) constants[i].push_back(arithmetic.Constant(element));
      given.push_back(constants[i].data());
    }
    PooledVector<Value*> results;
    for (size_t i = 0; i < outputs.size(); ++i)
      results.push_back(outputs[i] + example * function.outputs_[i].Product());
    const ScalarBatch inner(*function.parent_, [&](int i) -> const Shape& { return bindings[i].shape; });
    Application{*function.parent_, arithmetic, path, inner, given, results}.Run();
  }
};

LiftedFunction::LiftedFunction(std::shared_ptr<CallSite> site)
    : site_(std::move(site)), cost_(site_->first()->trace.graph.size()) {
  inputs_ = site_->first()->arguments;
  outputs_ = site_->first()->results;
}

LiftedFunction::Ptr LiftedFunction::Child() const {
  const Ptr child = std::make_shared<LiftedFunction>(site_);
  child->parent_ = shared_from_this();
  child->inputs_.clear();
  child->outputs_.clear();
  return child;
}

LiftedFunction::Ptr LiftedFunction::Differentiated(Derivative derivative) const {
  const Ptr child = Child();
  child->inputs_ = inputs_;
  child->key_ = key_ + (derivative.forward ? "F" : "R");
  for (const int i : derivative.inputs) {
    (derivative.forward ? child->inputs_ : child->outputs_).push_back(inputs_[i]);
    absl::StrAppend(&child->key_, "i", i);
  }
  for (const int i : derivative.outputs) {
    (derivative.forward ? child->outputs_ : child->inputs_).push_back(outputs_[i]);
    absl::StrAppend(&child->key_, "o", i);
  }
  child->derivative_ = std::move(derivative);
  child->cost_ = 3 * cost_;
  return child;
}

std::string LiftedFunction::Describe() const {
  if (parent_ == nullptr) return Text("a function of ", cost_, " scalars", branches() ? " that branches" : "");
  return (!derivative_.has_value() ? "a case of "
          : derivative_->forward   ? "the Jvp of "
                                   : "the Vjp of ") +
         parent_->Describe();
}

int64_t LiftedFunction::SharingSlopes(const ScalarBatch& batch) const {
  int64_t rows = 1;
  for (int axis = batch.shape().size() - 1; axis >= 0 && derivative_.has_value(); --axis) {
    for (int i = 0; i < std::ssize(parent_->inputs_); ++i) {
      if (batch.stride(i, axis) != 0) return rows;
    }
    rows *= std::max<int64_t>(batch.shape()[axis], 1);
  }
  return rows;
}

bool LiftedFunction::PrefersOtherMode(const ScalarBatch& batch) const {
  // Lanes make the sweeps of the dearer mode several times as quick.
  return SharingSlopes(batch) > 2 * kRegisterLanes * CountElements(outputs_);
}

int64_t LiftedFunction::CostOf(const ScalarBatch& batch) const {
  const int64_t rows = SharingSlopes(batch);
  return batch.size() / rows * std::min(rows, std::max<int64_t>(CountElements(outputs_), 1)) * cost_;
}

void LiftedFunction::Evaluate(const RecordedPath& path, const ScalarBatch& batch,
                              absl::Span<const double* const> inputs, absl::Span<double* const> outputs) const {
  ScalarArithmetic arithmetic;
  Application<ScalarArithmetic>{*this, arithmetic, path, batch, inputs, outputs}.Run();
}

std::shared_ptr<const RegisterProgram> LiftedFunction::ProgramFor(const RecordedPath& path) const {
  return path.Derived(key_, [&] {
    const auto starts = [](const Shapes& shapes, ScalarId* next) {
      std::vector<ScalarId*> pointers;
      for (const Shape& shape : shapes) pointers.push_back(std::exchange(next, next + shape.Product()));
      return pointers;
    };
    std::vector<ScalarId> inputs(CountElements(inputs_));
    std::iota(inputs.begin(), inputs.end(), ScalarGraph::Input(0));
    std::vector<ScalarId> outputs(CountElements(outputs_));
    ScalarBuilder builder(std::ssize(inputs));
    Application<ScalarBuilder>{
        *this, builder, path, {}, starts(inputs_, inputs.data()), starts(outputs_, outputs.data())}
        .Run();
    return builder.Finish(outputs);
  });
}

const RegisterProgram& LiftedFunction::OnlyProgram() const {
  std::call_once(has_only_program_, [this] { only_program_ = ProgramFor(*site_->first()); });
  return *only_program_;
}

std::vector<ScalarFunction::Path> LiftedFunction::KnownPaths() const {
  if (!branches()) return {{ScalarBuilder(0).Finish({}), "", OnlyProgram().graph()}};
  std::vector<Path> paths;
  for (const PathPtr& path : site_->KnownPaths())
    paths.push_back({path->guards().conditions.graph(), path->guards().outcomes, ProgramFor(*path)->graph()});
  return paths;
}

int64_t LiftedFunction::Inline(ScalarBuilder& builder, const ScalarBatch& batch,
                               absl::Span<const ScalarId* const> inputs, absl::Span<ScalarId* const> outputs,
                               int64_t most) const {
  const int64_t cost = CostOf(batch);
  if (branches() || cost > most || batch.size() / SharingSlopes(batch) > kRegisterLanes / 4) return -1;
  Application<ScalarBuilder>{*this, builder, *site_->first(), batch, inputs, outputs}.Run();
  return cost;
}

// The last axes of the batch become part of the function if only constant seeds vary along them, as the basis of a
// Jacobian does.
void LiftedFunction::Specialize(const Graph& graph, GraphNode& node, const std::vector<bool>& is_constant,
                                TensorList& known) const {
  constexpr int64_t kMaxCost = 1 << 23;
  const auto shape_of = [&](int i) -> const Shape& { return graph.values[node.inputs[i]].spec.shape; };
  const ScalarBatch batch(*this, shape_of);
  const int rank = batch.shape().size();
  const auto num_inputs = static_cast<int>(inputs_.size());
  const auto num_arguments = static_cast<int>(site_->first()->arguments.size());
  const auto is_bindable = [&](int i, int outer) {
    return is_constant[node.inputs[i]] && shape_of(i).First(outer).Product() == 1;
  };
  const auto can_unroll = [&](int outer) {
    for (int i = 0; i < num_inputs; ++i) {
      const bool varies = shape_of(i).First(rank).From(outer).Product() != 1;
      if (varies && (i < num_arguments || !is_bindable(i, outer))) return false;
    }
    return CostOf(batch) / batch.shape().First(outer).Product() <= kMaxCost;
  };
  if (batch.size() == 0) return;
  int outer = 0;
  while (outer < rank && !can_unroll(outer)) ++outer;

  const Ptr bound = Child();
  Key key;
  std::vector<ValueId> inputs;
  for (int i = 0; i < num_inputs; ++i) {
    Binding& binding = bound->bindings_.emplace_back(Binding{shape_of(i).From(outer)});
    key.Add(binding.shape);
    key.Add(is_bindable(i, outer));
    if (is_bindable(i, outer)) {
      const Tensor value = EvaluateValue(graph, node.inputs[i], known, [](ValueId) { return Tensor(); });
      if (!value.defined()) return;
      binding.constant = value.ToVector<double>().value();
      for (size_t j = 0; j < binding.constant->size(); ++j) {
        if (std::bit_cast<uint64_t>((*binding.constant)[j]) == 0) continue;
        key.Add(j);
        key.Add((*binding.constant)[j]);
      }
      key.Add(SIZE_MAX);
    }
    if (binding.constant.has_value() && i >= num_arguments) continue;
    binding.input = static_cast<int>(inputs.size());
    inputs.push_back(node.inputs[i]);
    bound->inputs_.push_back(binding.shape);
  }
  if (std::ranges::none_of(bound->bindings_, [](const Binding& binding) { return binding.constant.has_value(); }))
    return;
  for (const Shape& output : outputs_) bound->outputs_.push_back(batch.shape().From(outer).Then(output));
  bound->key_ = Text(key_, "B", key.bytes().size(), ":", key.bytes());
  bound->cost_ = CostOf(batch) / batch.shape().First(outer).Product();
  node.inputs = std::move(inputs);
  node.attrs = {{&attr::kScalarFunction, ResourcePtr(bound)}};
}

}  // namespace spool::internal
