#include <zlib.h>

#include <cmath>
#include <cstring>
#include <fstream>
#include <iterator>
#include <set>
#include <sstream>

#include "tests/expect.h"

namespace spool {
namespace {

using Tensors = std::vector<Tensor>;

std::string Contents(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string Saved(const Graph& graph) {
  const std::string path = TemporaryPath("saved.graph");
  EXPECT_TRUE(Succeeds(SaveGraph(graph, path)));
  return Contents(path);
}

absl::StatusOr<Graph> Loaded(const std::string& contents, const LoadGraphOptions& options = {}) {
  const std::string path = TemporaryPath("loaded.graph");
  std::ofstream(path, std::ios::binary) << contents;
  return LoadGraph(path, options);
}

Tensor Call(const FunctionPtr& function, const Tensor& x) {
  Tensor y;
  function->Call({x}, {&y, 1});
  return y;
}

FunctionPtr Reloaded(const Graph& graph) { return MakeFunction("loaded", Loaded(Saved(graph)).value()).value(); }

// Has every kind of value and attribute, and functions within functions.
Graph Varied() {
  Generator rng(0);
  const nn::Sequential net({nn::Conv2d(1, 2, 2, rng), Sigmoid, nn::Dropout(0.5, rng), nn::MaxPool({.kernel_size = 2})});
  nn::Adam adam(nn::Parameters(net));
  const auto step = [&](const Tensor& x) {
    const auto body = [](const Tensor& c, const Tensor& e) { return std::pair(Cond(Sum(e) > 0, Sin, Neg, c), c); };
    const Tensor loss = adam.Minimize([&] { return Scan(body, Sum(net(x)), Flatten(x, 0, 2)).first; });
    return Where(Constant<bool>({true, false}), loss, Cast(loss, DType::kF16) * 0.1);
  };
  Graph graph = TraceGraph(step, Ones({1, 1, 3, 3})).value();
  EXPECT_TRUE(Succeeds(Optimize(graph)));
  return graph;
}

TEST(GraphFileTest, ALoadedStepGoesOnTrainingWhereTheSavedOneWas) {
  const Graph graph = Varied();
  const FunctionPtr original = MakeFunction("original", graph).value();
  const Tensor x = Sample({1, 1, 3, 3}, 0, -1, 3, DType::kF32);
  for (int step = 0; step < 3; ++step) ASSERT_TRUE(Succeeds(Call(original, x).status()));
  const FunctionPtr loaded = Reloaded(graph);
  EXPECT_EQ(ToString(cast<GraphFunction>(loaded.get())->graph()), ToString(graph));
  Tensors want;
  for (int step = 0; step < 5; ++step) want.push_back(Call(original, x));
  for (const Tensor& loss : want) EXPECT_TRUE(Matches(Call(loaded, x), loss));
  EXPECT_FALSE(Matches(want[0], want[4]));
}

// The file holds a step of SGD, at a rate of 1/4, on the loss (w x)^2, with w at 3.
TEST(GraphFileTest, AFileOfVersionOneStillLoads) {
  const Graph graph = LoadGraph(SPOOL_SOURCE_DIR "/tests/graph/version_1.graph").value();
  EXPECT_TRUE(Holds(Call(MakeFunction("step", graph).value(), Scalar(1.0)), {}, {9}));
  EXPECT_TRUE(Holds(graph.FindVariable("w"), {}, {1.5}));
}

// Each file holds a step of Adam, at a rate of 1/4 and with no eps, on the loss (w x)^2, with w at 3. It also draws
// from a generator with the seed 7.
TEST(GraphFileTest, AdamsStepLoadsFromEveryVersion) {
  for (const std::string name : {"version_1_adam.graph", "version_2_adam.graph"}) {
    const Graph graph = LoadGraph(SPOOL_SOURCE_DIR "/tests/graph/" + name).value();
    const FunctionPtr step = MakeFunction("step", graph).value();
    Tensor results[2];
    step->Call({Scalar(1.0)}, results);
    EXPECT_TRUE(AllMatch({results[0], results[1], graph.FindVariable("w")},
                         {Scalar(9.0), Scalar<int64_t>(644397), Scalar(2.75)}, 1e-15))
        << name;

    step->Call({Scalar(1.0)}, results);
    const double mean = (0.9 * 0.1 * 6 + 0.1 * 5.5) / (1 - 0.9 * 0.9);
    const double mean_square = (0.999 * 0.001 * 6 * 6 + 0.001 * 5.5 * 5.5) / (1 - 0.999 * 0.999);
    EXPECT_TRUE(AllMatch({results[1], graph.FindVariable("w")},
                         {Scalar<int64_t>(406544), Scalar(2.75 - 0.25 * mean / std::sqrt(mean_square))}, 1e-13))
        << name;
  }
}

TEST(GraphFileTest, AnAttributeThatIsAddedLaterTakesItsDefault) {
  static constexpr Attr<double> kFactor("factor", 2);
  constexpr Decomposition kScale = [](const AbstractOperation& op, absl::Span<Tensor> out) {
    out[0] = op.attr(kFactor) * op.input(0);
  };
  static constexpr OpDef kOlder{.name = "Scale", .shape_rule = SameAsInputShape, .decomposition = kScale};
  static constexpr OpDef kNewer{
      .name = "Scale", .attrs = {&kFactor}, .shape_rule = SameAsInputShape, .decomposition = kScale};
  const auto f = [](const Tensor& x) { return OpCall(kNewer, OpCall(kOlder, x).Run()).Set(kFactor, 5).Run(); };
  const Graph graph = Loaded(Saved(TraceGraph(f, Scalar(0.0)).value()), {{&kNewer}}).value();
  EXPECT_TRUE(Holds(Call(MakeFunction("f", graph).value(), Scalar(1.0)), {}, {10}));
}

TEST(GraphFileTest, AttributesKeepTheNamesThatFilesKnowThemBy) {
  std::set<std::string> names;
  for (const OpDef* op : ops::All()) {
    for (const AttrKey* key : op->attrs) names.insert(key != nullptr ? key->name : "");
  }
  std::istringstream saved(
      "across_batch activation axes axis beta1 beta2 ceil_mode centre count_include_pad dtype decoupled descending "
      "device dilation eps function groups high ignore_index keep_dims kernel_size length low order padding reach "
      "reverse shape sizes source start step strict stride transposed upper wrap "
      "align_last has_key_length starts steps subject unique");
  for (std::string name; saved >> name;) EXPECT_TRUE(names.contains(name)) << name;
}

TEST(GraphFileTest, ACustomGradientIsSavedWithItsPullback) {
  const auto f = CustomGradient(Sign, [](const Tensor& x, const Tensor&, const Tensor& g) { return g * x; });
  const FunctionPtr loaded = Reloaded(TraceGraph(f, Scalar(0.0)).value());
  EXPECT_TRUE(Holds(Call(loaded, Scalar(-3.0)), {}, {-1}));
  EXPECT_TRUE(Holds(Grad([&](const Tensor& x) { return Call(loaded, x); })(Scalar(-3.0)), {}, {-3}));
}

TEST(GraphFileTest, AUsersOpIsFoundAmongThoseThatArePassedIn) {
  static constexpr OpDef kTwice{
      .name = "Twice",
      .shape_rule = SameAsInputShape,
      .decomposition = [](const AbstractOperation& op, absl::Span<Tensor> out) { out[0] = 2 * op.input(0); }};
  const std::string file =
      Saved(TraceGraph([](const Tensor& x) { return OpCall(kTwice, x).Run(); }, Scalar(0.0)).value());
  EXPECT_TRUE(FailsWith(Loaded(file).status(), "no op named \"Twice\"; if it is one of yours, pass it in `ops`"));
  EXPECT_TRUE(Holds(Call(MakeFunction("f", Loaded(file, {{&kTwice}}).value()).value(), Scalar(4.0)), {}, {8}));
}

TEST(GraphFileTest, RefusesDamageWithTheReason) {
  const std::string file = Saved(TraceGraph(Square, Ones(2)).value());
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_TRUE(FailsWith(Loaded(file.substr(0, size)).status(), "cut off")) << size;
  }
  for (size_t at = 20; at < file.size(); ++at) {
    std::string flipped = file;
    flipped[at] ^= 4;
    EXPECT_TRUE(FailsWith(Loaded(flipped).status(), "its checksum is wrong")) << at;
  }
  EXPECT_TRUE(FailsWith(Loaded(file + "x").status(), "too long"));
  EXPECT_TRUE(FailsWith(Loaded("graph(x)").status(), "loaded.graph\": this is not a graph file"));
  EXPECT_TRUE(FailsWith(Loaded(std::string(file).replace(8, 1, "\3")).status(),
                        "format version 3, but this Spool reads versions 1 to 2; use a newer"));
  EXPECT_TRUE(FailsWith(LoadGraph(TemporaryPath("absent")).status(), "No such file"));
  EXPECT_TRUE(FailsWith(LoadGraph(TemporaryPath("")).status(), "Is a directory"));
}

TEST(GraphFileTest, ChecksShapesAndAttributesAgainBehindAGoodChecksum) {
  const std::string file = Saved(Varied());
  const Tensor x = Sample({1, 1, 3, 3}, 0, -1, 3, DType::kF32);
  int misshapen = 0;
  for (size_t at = 20; at < file.size() - 4; ++at) {
    std::string forged = file;
    forged[at] = static_cast<char>(forged[at] + (at % 3 == 0 ? -1 : 2));
    const uint32_t checksum = crc32_z(0, reinterpret_cast<const Bytef*>(forged.data() + 20), forged.size() - 24);
    std::memcpy(&forged[forged.size() - 4], &checksum, 4);
    const absl::StatusOr<Graph> graph = Loaded(forged);
    misshapen += FailsWith(graph.status(), " gives ") ? 1 : 0;
    if (!graph.ok()) continue;
    // What passes is another sound graph, which gives a value or an error.
    const Tensor y = Call(MakeFunction("forged", *graph).value(), x);
    EXPECT_TRUE(!y.ok() || y.spec() == graph->values[graph->outputs[0]].spec) << at;
  }
  EXPECT_GT(misshapen, 0);
}

TEST(GraphFileTest, AFailedSaveLeavesTheOlderFile) {
  const std::string file = Saved(TraceGraph(Square, Ones(2)).value());
  Graph unsound;
  unsound.outputs = {3};
  EXPECT_TRUE(FailsWith(SaveGraph(unsound, TemporaryPath("saved.graph")), "value 3 is used before it is made"));
  EXPECT_EQ(Contents(TemporaryPath("saved.graph")), file);
}

}  // namespace
}  // namespace spool
