// Exported C against the eager ops, for every op that it covers.
#include <spool/backends/c/c_file.h>
#include <spool/codegen/lower_for_c.h>

#include <set>

#include "tests/codegen/exported.h"
#include "tests/gradients/op_table.h"

namespace spool {
namespace {

using ListFunction = std::function<Tensors(const Tensors&)>;

// Many functions in one file, so that the compiler starts only once.
class Cases {
 public:
  // An op on an integer keeps the graph from being written as scalars.
  void Add(const std::string& name, const ListFunction& f, Tensors inputs, bool as_loops = true) {
    const auto whole = [f, as_loops](Tensors all) {
      const Tensor count = all.back();
      all.pop_back();
      Tensors results = f(all);
      if (as_loops) results.push_back(count + 1);
      return results;
    };
    inputs.push_back(Scalar<int64_t>(1));
    const absl::StatusOr<Graph> graph = TraceGraph(whole, inputs);
    ASSERT_TRUE(Succeeds(graph.status())) << name;
    for (const GraphNode& node : internal::LowerForC(*graph).value_or(Graph()).nodes) ops_.insert(node.op);
    functions_.push_back({internal::Text("f", functions_.size()), *graph});
    cases_.push_back({name, inputs, whole(inputs)});
  }

  const std::set<const OpDef*>& ops() const { return ops_; }

  void Check(double tolerance) const {
    Exported exported(functions_);
    for (size_t i = 0; i < cases_.size(); ++i)
      EXPECT_TRUE(AllMatch(exported.Call(i, cases_[i].inputs), cases_[i].want, tolerance)) << cases_[i].name;
  }

 private:
  struct Case {
    std::string name;
    Tensors inputs;
    Tensors want;
  };

  std::vector<ExportedFunction> functions_;
  std::vector<Case> cases_;
  std::set<const OpDef*> ops_;
};

void CheckOpTable(DType dtype, bool as_loops, double tolerance) {
  Cases cases;
  for (const OpEntry& entry : OpTable()) {
    if (internal::IsFactorisation(*entry.op) || entry.op == &ops::kPolygamma || entry.op == &ops::kToDevice) continue;
    Tensors inputs = entry.inputs;
    for (Tensor& input : inputs) input = IsFloating(input.dtype()) ? Cast(input, dtype) : input;
    // Some entries have f64 constants of their own.
    if (dtype != DType::kF64 && !entry.f(inputs).ok()) continue;
    cases.Add(
        entry.op->name, [&](const Tensors& all) { return WithGradients(entry, all); }, inputs, as_loops);
  }
  const auto draw = [dtype](const Tensors& key) {
    return Tensors{
        OpCall(ops::kRandomUniform, key[0]).Set(attr::kShape, {3, 5}).Set(attr::kDType, dtype).Run(),
        OpCall(ops::kRandomInteger, key[0]).Set(attr::kShape, 7).Set(attr::kLow, -9).Set(attr::kHigh, 99).Run()};
  };
  cases.Add("draws", draw, {Constant<int64_t>({-12345, 678})});
  cases.Check(tolerance);
  for (const OpDef* op : ops::All()) {
    if (dtype == DType::kF64 && internal::CanWriteAsC(*op) && op != &ops::kStraightThrough && op != &ops::kIota) {
      EXPECT_TRUE(cases.ops().contains(op)) << op->name;
    }
  }
}

TEST(EveryOpInCTest, MatchesAsLoops) { CheckOpTable(DType::kF64, /*as_loops=*/true, 1e-12); }
TEST(EveryOpInCTest, MatchesAsScalars) { CheckOpTable(DType::kF64, /*as_loops=*/false, 1e-12); }
TEST(EveryOpInCTest, MatchesInF32) { CheckOpTable(DType::kF32, /*as_loops=*/true, 2e-5); }

// Every pair of edge values, for each elementwise op and cast in each dtype.
TEST(EveryOpInCTest, MatchesAtTheEdgesOfEachDType) {
  const Tensor floats = F64({0, 1, -1, 0.5, -2.5, 7, 1e-30, -1e30, 3e9, kInf, -kInf, kNan});
  const Tensor integers =
      Constant<int64_t>({0, 1, -1, 2, -3, 7, 127, -128, 255, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN});
  Cases cases;
  for (const DType dtype : kRealDTypes) {
    if (IsHalf(dtype)) continue;
    const Tensor edges = Cast(IsFloating(dtype) ? floats : integers, dtype);
    const Tensors operands = {Unsqueeze(edges, 1), edges, Flip(edges, 0)};
    for (const OpDef* op : ops::All()) {
      if (!internal::IsBuiltInElementwise(*op) || op == &ops::kPolygamma || op == &ops::kInverseErfc) continue;
      Tensors inputs(operands.begin(), operands.begin() + op->inputs.least);
      if (op == &ops::kWhere) inputs[0] = Cast(inputs[0], DType::kBool);
      // CheckDivisor comes before these.
      if (!IsFloating(dtype) && (op == &ops::kFloorDiv || op == &ops::kRemainder))
        inputs[1] = Where(edges == 0, OnesLike(edges), edges);
      const auto f = [op](const Tensors& all) { return Tensors{OpCall(*op).AddAll(all).Run()}; };
      if (f(inputs)[0].ok()) cases.Add(internal::Text(op->name, " of ", dtype), f, inputs);
    }
    cases.Add(internal::Text("casts and folds of ", dtype),
              [](const Tensors& all) {
                const Tensor rows = Stack({all[0], Flip(all[0], 0), ZerosLike(all[0])});
                Tensors results = {Max(rows, 0),
                                   Min(rows, 1),
                                   Sum(rows, 0),
                                   ArgMax(rows, 1),
                                   ArgMin(rows, 0),
                                   ArgSort(rows),
                                   ArgSort(rows, {.descending = true}),
                                   TopK(rows, 2, 0).indices,
                                   CumSum(rows, 0)};
                for (const DType to : kRealDTypes) {
                  if (!IsHalf(to)) results.push_back(Cast(all[0], to));
                }
                return results;
              },
              {edges});
  }
  cases.Check(1e-6);
}

TEST(EveryOpInCTest, MatchesOnOddShapes) {
  Cases cases;
  const auto add = [&](const char* name, const std::function<Tensor(const Tensors&)>& f,
                       const std::vector<Shape>& shapes) {
    OpEntry entry{&ops::kAdd, {}, f};
    for (const Shape& shape : shapes) entry.inputs.push_back(Sample(shape, static_cast<int>(entry.inputs.size())));
    cases.Add(
        name, [&](const Tensors& all) { return WithGradients(entry, all); }, entry.inputs);
  };
  const auto product = [](const Tensors& x) { return MatMul(x[0], x[1]); };
  add("long product", product, {{2, 1, 3, 37}, {4, 37, 9}});
  add("empty product", product, {{3, 0}, {0, 2}});
  add("linear", [](const Tensors& x) { return Linear(x[0], x[1], x[2]); }, {{1, 32}, {17, 32}, {17}});
  add("convolution",
      [](const Tensors& x) {
        return Conv(x[0], x[1], {.stride = {3, 1}, .padding = {4, 0}, .dilation = {2, 3}, .groups = 2});
      },
      {{2, 4, 7, 8}, {6, 2, 3, 2}});
  add("convolution in depth", [](const Tensors& x) { return Conv(x[0], x[1], {.stride = 2, .padding = 1}); },
      {{1, 1, 3, 4, 1}, {2, 1, 2, 3, 3}});
  add("transposed convolution",
      [](const Tensors& x) { return ConvTranspose(x[0], x[1], {.stride = 3, .padding = 1, .output_padding = 2}); },
      {{2, 2, 5}, {2, 3, 4}});
  add("max pooling",
      [](const Tensors& x) {
        return MaxPool(x[0], {.kernel_size = 3, .stride = 2, .padding = 1, .dilation = {1, 2}, .ceil_mode = true});
      },
      {{2, 1, 6, 8}});
  for (const bool counts_padding : {false, true}) {
    add("mean pooling",
        [=](const Tensors& x) {
          return AvgPool(x[0], {.kernel_size = {3, 1},
                                .stride = 2,
                                .padding = {1, 0},
                                .ceil_mode = true,
                                .count_include_pad = counts_padding});
        },
        {{1, 2, 6, 5}});
  }
  add("long mean", [](const Tensors& x) { return Mean(Square(Transpose(x[0])), {0}, {.keep_dims = true}); },
      {{2, 300}});
  add("empty sum", [](const Tensors& x) { return Sum(Exp(x[0]), 1); }, {{2, 0}});
  add("long sort", [](const Tensors& x) { return Sort(Round(20 * x[0])); }, {{200}});
  add("long count", [](const Tensors& x) { return Sum(x[0] * Arange(5000, DType::kF64)); }, {{5000}});
  cases.Check(1e-11);
  EXPECT_TRUE(cases.ops().contains(&ops::kIota));
}

}  // namespace
}  // namespace spool
