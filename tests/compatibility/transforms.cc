#include "tests/compatibility/check.h"

using namespace spool;  // NOLINT(google-build-using-namespace)

namespace compatibility {

static Tensor Squares(const Tensor& x) { return Sum(x * x); }

static void UseDerivatives(const Tensor& x) {
  const GradientRegistry& rules = GradientRegistry::Default();
  const ValueAndGradient<Tensor, Tensor> both =
      ValueAndGrad(Squares, GradOptions{.registry = &rules, .unconnected = Unconnected::kError})(x);
  const ValueAndTangent<Tensor, Tensor> pushed = Jvp(Squares, x, x, JvpOptions{.registry = &rules});
  const ValueAndPullback pulled = Vjp(Squares, x);
  const Variable w(x);
  const auto [gradient, aux] = Grad<1>([](int, const Tensor& y) { return WithAux{Squares(y), y}; })(0, x);
  for (const Tensor& twice :
       {both.gradient, gradient, pulled.pullback(Ones({})), Grad([&] { return Squares(w); }, {w})()[0],
        Jacobian(Squares, JacobianOptions{.mode = JacobianMode::kForward, .registry = &rules})(x),
        MatMul(Hessian(Squares)(x), x), Hvp(Squares, x, x), Grad(Checkpoint(Squares))(x),
        Grad(CustomGradient(Squares, [](const Tensor&y, const Tensor&, const Tensor&g) { return 2 * y * g; }))(x),
        Vmap(Mul, VmapOptions{.in_axes = {0, kUnbatched}, .out_axes = 0, .size = 2, .same_draws = true})(x,
                                                                                                         Full({}, 2)),
        WithValues({w}, {2 * x}, [&] { return w.Read(); })}) {
    Check(Close(twice, 2 * x));
  }
  Check(Close(pushed.tangent, 2 * both.value));
  Check(CheckGradients(Squares, x,
                       CheckGradientsOptions{.order = 2,
                                             .forward = true,
                                             .reverse = true,
                                             .step = 1e-5,
                                             .rtol = 1e-5,
                                             .atol = 1e-7,
                                             .seed = 1,
                                             .registry = &rules}));

  Tape tape(TapeOptions{.persistent = true});
  TapeContext taping(&CurrentContext(), &tape, rules);
  const ContextScope recording(taping);
  Check(tape.Watch(w));
  const Tensor watched = tape.Watch(x);
  const Tensor y = watched * w;
  Check(isa<TapeOperation>(taping.CreateOperation().get()) && tape.recording() && tape.size() > 0);
  const PauseRecording paused;
  Check(Close(tape.ComputeGradient(TapeList(y), {watched, w},
                                   ComputeGradientOptions{.seeds = {x}, .unconnected = Unconnected::kZeros})
                  ->at(1),
              x * x));
}

static void UseDebugging(const Tensor& x) {
  const ErrorHandler before = SetErrorHandler([](const absl::Status&) {});
  Check(!ErrorTensor(absl::UnknownError("made")).ok());
  NanCheckContext checking(&CurrentContext(), NanCheckOptions{.allow_inf = true});
  ProfilingContext profile(&checking);
  const ContextScope scope(profile);
  Check(!Log(-x).ok());
  SetErrorHandler(before);
  Check({WithMixedPrecision(DType::kBF16, [&] { return MatMul(x, x); })});
  const ProfileEvent first = profile.events().at(0);
  Check(first.op == "Neg" && !ToString(profile).empty());
  Check(profile.WriteChromeTrace("mem://trace.json"));
  profile.Clear();
}

static void UseGraphs(const Tensor& x) {
  const Pass nothing = [](Graph&) { return absl::OkStatus(); };
  const PassOptions passes = {.fold_constants = true,
                              .merge_equal_nodes = true,
                              .prune = true,
                              .custom = {nothing},
                              .plugins = true,
                              .fuse_epilogues = true,
                              .fuse_elementwise = true,
                              .plan_memory = true};
  const Flag flag(true);
  const auto body = [&](const Tensor& y) {
    const auto [last, all] = Scan([](const Tensor& sum, const Tensor& entry) { return std::pair(sum + entry, sum); },
                                  Zeros({}), y, ScanOptions{.reverse = true});
    return While([](const Tensor& z) { return z > 1; }, Neg, Cond(last > 0, Abs, Neg, flag.Get() ? last : Sum(all)));
  };
  SetCompileEnabled(CompileEnabled());
  const Compiled<std::decay_t<decltype(body)>> compiled =
      Compile(body, CompileOptions{.passes = passes, .cache_size = 2});
  Check(Close(compiled(x), -Sum(x)) && compiled.cached_traces() == 1 && compiled.LastGraph().ok());
  compiled.ClearCache();

  TracingContext tracing(&CurrentContext());
  const Tensor input = tracing.AddInput(x.spec(), "x");
  Check(tracing.Name(input, "renamed"));
  Graph graph = tracing.Finish({input}).value();
  const ValueId two = graph.AddValue(GraphValue{.spec = x.spec(), .name = "two", .constant = FullLike(x, 2)});
  graph.outputs = graph.AddNode(GraphNode{.op = &ops::kMul, .inputs = {graph.inputs[0], two}}).value();
  graph.outputs = graph.Import(TraceGraph(Neg, x).value(), "other", {}).value();
  Check(!graph.Import(graph, "again", {InputMapping{.input = "missing", .value = graph.Find("two")}}).ok());
  Check(Optimize(graph, passes));
  Check(graph.Check().ok() && !ToString(graph).empty() && !ToDot(graph).empty() &&
        !graph.FindVariable("two").defined());
  Check(SaveGraph(graph, "mem://graph"));
  const std::shared_ptr<const GraphFunction> loaded =
      MakeFunction("f", LoadGraph("mem://graph", LoadGraphOptions{.ops = {}}).value(), passes).value();
  Tensor result;
  loaded->Call({x, x}, {&result, 1});
  Check(Close(result, -x));
}

void UseTransforms() {
  Tensor x = Constant<float>({1, 2});
  ForEachTensor(x, [](Tensor& leaf) { leaf += 1; });
  UseDerivatives(x);
  UseDebugging(x);
  UseGraphs(x);
}

}  // namespace compatibility
