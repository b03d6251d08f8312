#include "tests/expect.h"

namespace spool {
namespace {

Tensor Called(const Graph& graph, absl::Span<const Tensor> inputs) {
  Tensor output;
  MakeFunction("f", graph).value()->Call(inputs, {&output, 1});
  return output;
}

// Sum(x * w) + 1, where w is a variable.
Graph Scoring(const Variable& w, const std::string& input_name = "x") {
  TracingContext tracing(&CurrentContext());
  const Tensor x = tracing.AddInput(w.spec(), input_name);
  const ContextScope scope(tracing);
  EXPECT_TRUE(Succeeds(tracing.Name(w, "w")));
  return tracing.Finish({Sum(x * w) + 1}).value();
}

TEST(GraphTest, PrintsAsText) {
  EXPECT_EQ(ToString(Scoring(Variable(F64({1, 2})))), R"(graph(%0 "x": f64[2]) {
  %1 "w": f64[2] = variable
  %5: f64[] = 1
  %2: f64[2] = ReadVariable(%1)
  %3: f64[2] = Mul(%0, %2)
  %4: f64[] = Sum(%3) {axes=[0], keep_dims=false}
  %6: f64[] = Add(%4, %5)
  return %6
}
)");
}

TEST(GraphTest, NamesStayTextInGraphviz) {
  const std::string dot = ToDot(Scoring(Variable(F64({1, 2})), "\"];\n\\N&lt;"));
  EXPECT_NE(dot.find(R"(  v0 [shape=ellipse, label="%0 \"\\\"];\\n\\\\N&amp;lt;\": f64[2]"];)"), std::string::npos)
      << dot;
  EXPECT_NE(dot.find("  v0 -> n1;\n  n0 -> n1;\n"), std::string::npos) << dot;
  EXPECT_TRUE(dot.starts_with("digraph {\n") && dot.ends_with("  n3 -> o0;\n}\n")) << dot;
}

TEST(GraphTest, AFinishedTraceIsAFunctionThatRunsByNameUnderEveryTransform) {
  const Variable w(F64({1, 2}));
  CpuContext cpu;
  const ContextScope scope(cpu);
  ASSERT_TRUE(Succeeds(cpu.RegisterFunction(MakeFunction("score", Scoring(w)).value())));
  const auto score = [](const Tensor& x) {
    const OperationPtr op = CurrentContext().CreateOperation();
    EXPECT_TRUE(Succeeds(op->Reset("score")));
    op->AddInput(x);
    Tensor result;
    EXPECT_TRUE(Succeeds(op->Execute({&result, 1})));
    return result;
  };
  ASSERT_TRUE(Succeeds(w.Assign(F64({10, 20}))));
  EXPECT_TRUE(Holds(score(F64({1, 2})), {}, {51}));
  EXPECT_TRUE(Holds(Compile(score)(F64({1, 2})), {}, {51}));
  EXPECT_TRUE(Holds(Grad(score, {w})(F64({3, 4}))[0], 2, {3, 4}));
  EXPECT_TRUE(Holds(Vmap(Grad(score))(Eye(2, DType::kF64)), {2, 2}, {10, 20, 10, 20}));
  EXPECT_TRUE(FailsWith(score(Ones(3)), "score: input 0 must be f64[2], but it is f32[3]"));
}

TEST(GraphTest, AnOptimisedGraphCanStillBeDifferentiated) {
  const auto f = [](const Tensor& x, const Tensor& w) {
    return Sum(Exp(Sin(Tanh(Conv(x, w, Sample(2))))) * Relu(Linear(Sample({1, 2}), Sample({3, 2}) * Sum(w))));
  };
  const Tensor inputs[] = {Sample({1, 1, 4}), Sample({2, 1, 2})};
  Graph graph = TraceGraph(f, inputs[0], inputs[1]).value();
  ASSERT_TRUE(Succeeds(Optimize(graph)));
  EXPECT_TRUE(Matches(Called(graph, inputs), f(inputs[0], inputs[1]), 1e-14));
  EXPECT_TRUE(Succeeds(CheckGradients([&](const std::vector<Tensor>& x) { return Called(graph, x); }, inputs)));
}

TEST(GraphTest, ImportsAnotherUnderAPrefixWithChosenInputsMapped) {
  const Graph scoring = Scoring(Variable(F64({1, 2})));
  Graph graph = TraceGraph(Square, F64({0, 0})).value();
  const ValueId mapped = graph.Import(scoring, "first", {{"x", graph.outputs[0]}}).value()[0];
  const ValueId free = graph.Import(scoring, "second").value()[0];
  graph.outputs = graph.AddNode({&ops::kSub, {mapped, free}}).value();
  EXPECT_EQ(graph.inputs, (std::vector{graph.Find("x0"), graph.Find("second/x")}));
  EXPECT_TRUE(graph.FindVariable("first/w").SharesCellWith(scoring.FindVariable("w")));
  EXPECT_TRUE(Holds(Called(graph, {F64({3, 4}), F64({1, 0})}), {}, {40}));

  const std::string before = ToString(graph);
  EXPECT_TRUE(FailsWith(graph.Import(scoring, "first").status(), "the prefix \"first\" is empty or in use"));
  EXPECT_TRUE(FailsWith(graph.Import(scoring, "third", {{"y", 0}}).status(), "no input named \"y\""));
  EXPECT_TRUE(
      FailsWith(graph.Import(scoring, "third", {{"x", mapped}}).status(), "the input \"x\" is f64[2], and value"));
  EXPECT_EQ(ToString(graph), before);
}

TEST(GraphTest, AnImportedGraphSeesTheWritesBeforeIt) {
  const Variable count(Scalar(0.0));
  const Graph counting = TraceGraph([&] { return count.Assign(count + 1).ok() ? count.Read() : Tensor(); }).value();
  Graph twice = counting;
  twice.outputs = twice.Import(counting, "again").value();
  EXPECT_TRUE(AllMatch({Called(twice, {}), count}, {Scalar(2.0), Scalar(2.0)}));
}

TEST(GraphTest, CheckFindsWhatAnEditBroke) {
  const auto broken = [](void (*edit)(Graph&)) {
    Graph graph = Scoring(Variable(F64({1, 2})));
    edit(graph);
    return MakeFunction("f", graph).status();
  };
  EXPECT_TRUE(FailsWith(broken([](Graph& g) { std::swap(g.nodes[1], g.nodes[2]); }),
                        "node 1: value 3 is used before it is made"));
  EXPECT_TRUE(FailsWith(broken([](Graph& g) { g.nodes[1].outputs[0] = 0; }), "made twice"));
  EXPECT_TRUE(FailsWith(broken([](Graph& g) { g.nodes[1].inputs[1] = 1; }), "used without being read"));
  EXPECT_TRUE(FailsWith(broken([](Graph& g) { g.nodes[2].attrs[0].value = Axes{4}; }), "Sum: axis 4 is out of range"));
  EXPECT_TRUE(FailsWith(broken([](Graph& g) { g.nodes[2].attrs[0].value = true; }), "an attribute does not fit Sum"));
  EXPECT_TRUE(FailsWith(broken([](Graph& g) { g.values[3].spec.shape = 9; }), "Mul gives f64[2], not f64[9]"));
}

TEST(GraphTest, ATraceEndsOnce) {
  TracingContext tracing(&CurrentContext());
  const Tensor x = tracing.AddInput({DType::kF32, 2}, "x");
  EXPECT_TRUE(FailsWith(x + 1, "the trace cannot see this op"));
  EXPECT_TRUE(tracing.Finish({x}).ok());
  EXPECT_TRUE(FailsWith(tracing.Finish({}).status(), "the trace has finished"));
  EXPECT_TRUE(FailsWith(TraceGraph(Add, Ones(2), Ones(3)).status(), "Add: cannot broadcast"));
}

}  // namespace
}  // namespace spool
