#include <zlib.h>

#include "tests/plugin/parts.h"

namespace spool {
namespace {

using Names = std::vector<std::string>;

const Plugin& Example() {
  static const Plugin plugin = LoadPlugin(SPOOL_EXAMPLE_PLUGIN).value();
  return plugin;
}

Tensor SquaredRelu(const Tensor& x) { return Example().Run("SquaredRelu", {x}); }

SpoolValue Apply(SpoolBuilder* builder, const char* op, std::vector<SpoolValue> inputs,
                 std::vector<const SpoolAttribute*> attributes = {}) {
  const SpoolNode node = {sizeof(node), op, inputs.data(),     std::ssize(inputs),
                          nullptr,      0,  attributes.data(), std::ssize(attributes)};
  return builder->apply(builder, &node);
}

constexpr SpoolAttribute kFactor = {sizeof(kFactor), "factor", SPOOL_ATTRIBUTE_NUMBER, 0, 0, nullptr, 0, nullptr};
constexpr const SpoolAttribute* kFactorList[] = {&kFactor};

// Gives factor * x and the sum of x, for an f64 vector.
SpoolOp ScaleAndSum(const char* name) {
  SpoolOp op = {sizeof(op), name, nullptr, 1, 2, nullptr, nullptr, nullptr, 0, kFactorList, 1};
  op.shape = [](void*, const SpoolCall* call, SpoolError* error) {
    call->outputs[1]->rank = 0;
    return call->inputs[0]->rank == 1 ? 0 : Refuse(error, absl::InvalidArgumentError("needs a\nvector"));
  };
  op.kernel = [](void*, const SpoolCall* call, SpoolError*) {
    const auto elements = [](const SpoolArray* array) { return static_cast<double*>(array->data); };
    *elements(call->outputs[1]) = 0;
    for (int64_t i = 0; i < call->inputs[0]->size; ++i) {
      elements(call->outputs[0])[i] = call->attributes[0]->number * elements(call->inputs[0])[i];
      *elements(call->outputs[1]) += elements(call->inputs[0])[i];
    }
    return call->attributes[0]->number == 0 ? 99 : 0;
  };
  op.gradient = [](void*, const SpoolGradientCall* call, SpoolError*) {
    SpoolBuilder* builder = call->builder;
    const SpoolValue factor = builder->number(builder, call->attributes[0]->number, SPOOL_F64);
    call->results[0] =
        Apply(builder, "Add", {Apply(builder, "Mul", {call->cotangents[0], factor}), call->cotangents[1]});
    return 0;
  };
  return op;
}

std::vector<Tensor> RunBoth(const Plugin& plugin, const Tensor& x, const Plugin::NamedAttrs& attrs) {
  std::vector<Tensor> results(2);
  plugin.Run(plugin.ops().at(0), {x}, attrs, absl::MakeSpan(results));
  return results;
}

// The passes of these tests stay, so each has a type of graph to itself: that with an input of its own size.
SpoolPass PassFor(const char* name, const char* device_type, int (*run)(void*, SpoolGraph*, SpoolError*)) {
  return {sizeof(SpoolPass), name, device_type, nullptr, run, nullptr, nullptr};
}
bool HasInputOf(SpoolGraph* graph, int64_t size) {
  return graph->num_nodes > 0 && graph->nodes[0]->num_inputs > 0 &&
         graph->builder->describe(graph->builder, graph->nodes[0]->inputs[0])->size == size;
}

TEST(PluginTest, TheExampleListsWhatItAddedAndLoadsOnlyOnce) {
  EXPECT_EQ(Example().name(), "squared_relu");
  EXPECT_EQ(Example().ops(), Names{"SquaredRelu"});
  EXPECT_EQ(Example().passes(), Names{"find_squared_relus"});
  EXPECT_EQ(Example().schemes(), Names());
  EXPECT_TRUE(FailsWith(LoadPlugin(SPOOL_EXAMPLE_PLUGIN).status(), "the op \"SquaredRelu\": the name is taken"));
  for (const DType dtype : {DType::kF16, DType::kF32, DType::kF64})
    EXPECT_TRUE(Holds(SquaredRelu(Cast(Scattered(F64({-2, 3, kNan, 0})), dtype)), 4, {0, 9, kNan, 0}));
  EXPECT_TRUE(FailsWith(SquaredRelu(Arange(3)), "SquaredRelu: needs a floating tensor"));
  EXPECT_TRUE(FailsWith(Example().Run("Exp", {F64({1})}), "\"squared_relu\" has no op \"Exp\""));
}

TEST(PluginTest, TheExamplesOpWorksUnderEveryTransform) {
  const Tensor x = F64({-2, 3, 0.5, -1, 1, 2}, {2, 3});
  EXPECT_TRUE(Succeeds(CheckGradients(SquaredRelu, x, {.order = 3})));
  const auto slopes = Grad([](const Tensor& row) { return Sum(SquaredRelu(row)); });
  EXPECT_TRUE(Holds(Vmap(slopes)(x), {2, 3}, {0, 6, 1, 0, 2, 4}));
  EXPECT_TRUE(Holds(Compile(Vmap(slopes))(x), {2, 3}, {0, 6, 1, 0, 2, 4}));
  EXPECT_TRUE(
      Holds(Compile([](const Tensor& y) { return SquaredRelu(y + 1) - 1; })(x), {2, 3}, {-1, 15, 1.25, -1, 3, 8}));

  ASSERT_TRUE(Succeeds(SaveGraph(TraceGraph(SquaredRelu, x).value(), "mem://plugin.graph")));
  EXPECT_STREQ(LoadGraph("mem://plugin.graph")->nodes.at(0).op->name, "SquaredRelu");
}

TEST(PluginTest, TheExamplesPassRewritesCompiledGraphs) {
  Example();
  const auto f = [](const Tensor& x) { return Square(Relu(Square(Relu(x)) - 1)) + Square(Relu(Square(Relu(x)))); };
  for (const bool plugins : {true, false}) {
    const auto compiled = Compile(f, {{.plugins = plugins}});
    EXPECT_TRUE(Holds(compiled(F64({-1, 2})), 2, {0, 25}));
    const Graph graph = compiled.LastGraph().value();
    EXPECT_EQ(std::ranges::count(graph.nodes, ops::Find("SquaredRelu"), &GraphNode::op), plugins ? 3 : 0);
  }
}

TEST(PluginTest, OneWithShorterStructsLoads) {
  const Plugin plugin = LoadPlugin(SPOOL_OLDER_PLUGIN).value();
  const auto backwards = [&](const Tensor& x) { return plugin.Run("Backwards", {x}); };
  EXPECT_EQ(plugin.passes(), Names());
  EXPECT_TRUE(Holds(Vmap(backwards)(F64({1, 2, 3, 4}, {2, 2})), {2, 2}, {2, 1, 4, 3}));
  EXPECT_TRUE(FailsWith(Grad([&](const Tensor& x) { return Sum(backwards(x)); })(F64({1})), "has no gradient rule"));
}

TEST(PluginTest, AnOpHasAttributesSeveralResultsAndErrors) {
  const Plugin plugin = PluginParts{.ops = {ScaleAndSum("ScaleAndSum")}}.Add().value();
  const auto f = [&](const Tensor& x) { return RunBoth(plugin, x, {{"factor", 3}}); };
  EXPECT_TRUE(AllMatch(Compile(f)(F64({1, 2})), {F64({3, 6}), F64({3}, {})}));
  EXPECT_TRUE(Succeeds(CheckGradients(f, Sample(3), {.order = 2})));
  EXPECT_TRUE(Holds(Grad([&](const Tensor& x) { return f(x)[1]; })(F64({1, 2})), 2, {1, 1}));
  EXPECT_TRUE(FailsWith(f(Sample({2, 2}))[1], "ScaleAndSum: needs a\\nvector"));
  EXPECT_TRUE(FailsWith(RunBoth(plugin, F64({1}), {{"factor", 0}})[0], "the plugin failed with code 99"));
  EXPECT_TRUE(FailsWith(RunBoth(plugin, F64({1}), {})[0], "the attribute \"factor\" is not set"));
  EXPECT_TRUE(FailsWith(RunBoth(plugin, F64({1}), {{"factor", true}})[0], "takes another type"));
  EXPECT_TRUE(FailsWith(RunBoth(plugin, F64({1}), {{"size", 1}})[0], "has no attribute \"size\""));
}

TEST(PluginTest, WhatACallbackGetsWrongIsAnError) {
  SpoolOp bad_rank = ScaleAndSum("BadRank");
  bad_rank.shape = [](void*, const SpoolCall* call, SpoolError*) { return call->outputs[0]->rank = 17, 0; };
  EXPECT_TRUE(FailsWith(RunBoth(*PluginParts{.ops = {bad_rank}}.Add(), F64({1}), {{"factor", 1}})[0], "17 for a rank"));

  const auto gradient_with = [](const char* name, decltype(SpoolOp::gradient) gradient) {
    SpoolOp op = ScaleAndSum(name);
    op.gradient = gradient;
    const Plugin plugin = PluginParts{.ops = {op}}.Add().value();
    return Grad([&](const Tensor& x) { return RunBoth(plugin, x, {{"factor", 1}})[1]; })(F64({1}));
  };
  const auto unknown_op = [](void*, const SpoolGradientCall* call, SpoolError*) {
    return call->results[0] = Apply(call->builder, "Exp", {Apply(call->builder, "Nope", {0})}), 0;
  };
  const auto unknown_value = [](void*, const SpoolGradientCall* call, SpoolError*) { return call->results[0] = 77, 0; };
  EXPECT_TRUE(FailsWith(gradient_with("UnknownOp", unknown_op), "there is no op named \"Nope\""));
  EXPECT_TRUE(FailsWith(gradient_with("UnknownValue", unknown_value), "77, which is no value"));
}

TEST(PluginTest, APassRunsForItsDeviceTypeBetweenCreateAndDestroy) {
  static std::string calls;
  SpoolPass doubling = PassFor("doubling", "cpu", [](void* state, SpoolGraph* graph, SpoolError*) {
    if (!HasInputOf(graph, 1001)) return 0;
    calls += *static_cast<char*>(state);
    // The old Sum's own attributes serve for the new one.
    const SpoolNode* sum = graph->nodes[0];
    const SpoolValue twice = Apply(graph->builder, "Add", {sum->inputs[0], sum->inputs[0]});
    graph->replace(graph, sum->outputs[0],
                   Apply(graph->builder, "Sum", {twice}, {sum->attributes, sum->attributes + 2}));
    return 0;
  });
  doubling.create = [](void*, void** state, SpoolError*) { return *state = new char('r'), 0; };
  doubling.destroy = [](void* state) {
    if (calls == "r") calls += 'd';
    delete static_cast<char*>(state);
  };
  const auto refuse = [](void*, SpoolGraph*, SpoolError*) { return 3; };
  const auto misfit = [](void*, SpoolGraph* graph, SpoolError*) {
    if (HasInputOf(graph, 1003)) graph->replace(graph, graph->nodes[0]->outputs[0], graph->nodes[0]->inputs[0]);
    return 0;
  };
  ASSERT_TRUE(
      Succeeds(PluginParts{.passes = {doubling, PassFor("elsewhere", "cp", refuse), PassFor("misfit", "cpu", misfit)}}
                   .Add()
                   .status()));
  const auto f = Compile([](const Tensor& x) { return Sum(x) + 1; });
  EXPECT_TRUE(Holds(f(Ones(1001)), {}, {2003}));
  EXPECT_EQ(calls, "rd");
  EXPECT_TRUE(FailsWith(f(Ones(1003)), "the pass \"misfit\": cannot replace f32[] with f32[1003]"));
}

TEST(PluginTest, NothingIsAddedIfAnyPartIsRefused) {
  const auto nothing = [](void*, SpoolGraph*, SpoolError*) { return 0; };
  const PluginParts whole = {{ScaleAndSum("Whole")}, {PassFor("whole", "none", nothing)}, {RelayFileSystem("whole")}};
  const std::pair<std::function<void(PluginParts&)>, const char*> faults[] = {
      {[](auto& p) { p.abi_version = 2; }, "built for version 2 of the ABI, and this Spool has version 1"},
      {[](auto& p) { p.abi_version = 0; }, "needs a struct_size, an abi_version and a name"},
      {[](auto& p) { p.ops[0].kernel = nullptr; }, "the op \"Whole\": the callback `kernel` is missing"},
      {[](auto& p) { p.ops[0].struct_size = offsetof(SpoolOp, shape) + 3; }, "the callback `shape` is missing"},
      {[](auto& p) { p.ops[0].struct_size = 0; }, "op 0 needs a struct_size and a name"},
      {[](auto& p) { p.ops[0].elementwise = 1; }, "cannot have 1 inputs and 2 outputs"},
      {[](auto& p) { p.ops[0].num_attributes = 7; }, "at most 6 attributes"},
      {[](auto& p) { p.ops.push_back(ScaleAndSum("a\"b")); }, "only letters, digits and underscores"},
      {[](auto& p) { p.ops.push_back(ScaleAndSum("Whole")); }, "the op \"Whole\": the name is taken"},
      {[](auto& p) { p.ops.push_back(ScaleAndSum("Scan")); }, "the op \"Scan\": the name is taken"},
      {[](auto& p) { p.passes[0].run = nullptr; }, "the pass \"whole\": the callback `run` is missing"},
      {[](auto& p) { p.passes[0].device_type = "cpu:0"; }, "needs a device_type"},
      {[](auto& p) { p.file_systems[0].sync = nullptr; }, "the callback `sync` is missing"},
      {[](auto& p) { p.file_systems.push_back(RelayFileSystem("mem")); }, "the scheme \"mem\" is taken"}};
  for (const auto& [spoil, message] : faults) {
    PluginParts parts = whole;
    spoil(parts);
    EXPECT_TRUE(FailsWith(parts.Add().status(), message));
  }
  EXPECT_TRUE(Succeeds(whole.Add().status()));
  EXPECT_TRUE(FailsWith(PluginParts{.passes = whole.passes}.Add().status(), "the pass \"whole\": the name is taken"));
}

TEST(PluginTest, AFileThatIsNoPluginIsRefused) {
  EXPECT_TRUE(FailsWith(LoadPlugin(SPOOL_NO_PLUGIN).status(), "does not export the symbol spool_plugin"));
  EXPECT_TRUE(absl::IsInvalidArgument(LoadPlugin(SPOOL_SOURCE_DIR "/README.md").status()));
  EXPECT_TRUE(absl::IsNotFound(LoadPlugin("libz.so.1").status()));
  EXPECT_TRUE(FailsWith(LoadPlugin("mem://plugin.so").status(), "must be a local file"));
}

}  // namespace
}  // namespace spool
