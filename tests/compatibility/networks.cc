#include "tests/compatibility/check.h"

using namespace spool;  // NOLINT(google-build-using-namespace)

namespace compatibility {
namespace {

constexpr DType kF32 = DType::kF32;

struct Net {
  Tensor operator()(const Tensor& x) const { return body(x) * scale; }
  void Visit(nn::Visitor& visit) {
    visit("body", body);
    visit.Buffer("scale", scale);
    visit.TrainingMode(training);
  }

  nn::Sequential body;
  Variable scale{Ones({})};
  Flag training{true};
};
static_assert(nn::Module<Net>);

void UseLayers(Generator& rng) {
  const Tensor x = Ones({2, 2});
  const Tensor line = Ones({2, 2, 2});
  const Tensor image = Ones({2, 2, 2, 2});
  const Tensor volume = Ones({2, 2, 2, 2, 2});
  const nn::Linear linear(2, 2, rng, nn::LinearOptions{.bias = false, .dtype = kF32});
  const nn::Lora lora(linear, rng, nn::LoraOptions{.rank = 1, .alpha = 2, .dropout = 0.1});
  const nn::Conv conv = nn::Conv1d(
      2, 2, 1, rng,
      nn::ConvOptions{
          .stride = 1, .padding = 0, .dilation = 1, .groups = 2, .same_padding = true, .bias = false, .dtype = kF32});
  const nn::ConvTranspose up = nn::ConvTranspose1d(
      2, 2, 1, rng,
      nn::ConvTransposeOptions{
          .stride = 2, .padding = 0, .dilation = 1, .groups = 1, .output_padding = 1, .bias = true, .dtype = kF32});
  Check({linear(x),
         linear.weight,
         lora(x),
         lora.Merged()(x),
         conv(line),
         nn::Conv2d(2, 1, 1, rng)(image),
         nn::Conv3d(2, 1, 1, rng)(volume),
         up(line),
         nn::ConvTranspose2d(2, 1, 1, rng)(image),
         nn::ConvTranspose3d(2, 1, 1, rng)(volume),
         nn::MaxPool({2})(image),
         nn::AvgPool({2})(image),
         nn::Embedding(3, 2, rng, nn::EmbeddingOptions{.padding_index = 0, .dtype = kF32})(Arange(3)),
         nn::Dropout(0.5, rng)(x),
         nn::Flatten()(image),
         nn::LayerNorm(2, nn::NormLayerOptions{.eps = 1e-3, .affine = true, .bias = false, .dtype = kF32})(x),
         nn::GroupNorm(1, 2)(line),
         nn::RmsNorm(2, nn::RmsNormOptions{.eps = 1e-3, .affine = true, .dtype = kF32})(x),
         nn::BatchNorm(2, nn::BatchNormOptions{.eps = 1e-3, .momentum = 0.5, .affine = false, .dtype = kF32})(x),
         nn::MultiHeadAttention(2, 1, rng, nn::MultiHeadAttentionOptions{.bias = false, .dtype = kF32})(
             line, line, line, {.causal = true}),
         nn::TransformerBlock(2, 2, rng,
                              nn::TransformerBlockOptions{.feedforward = 4,
                                                          .dropout = 0,
                                                          .activation = Silu,
                                                          .norm_first = true,
                                                          .eps = 1e-3,
                                                          .bias = true,
                                                          .dtype = kF32})(line)});
  const nn::Lstm lstm(
      2, 3, rng,
      nn::RecurrentOptions{
          .layers = 2, .bias = true, .batch_first = true, .dropout = 0.1, .bidirectional = true, .dtype = kF32});
  const nn::RecurrentResult<nn::LstmState> result = lstm(line, lstm(line).state);
  Check({result.output, result.state.hidden, result.state.cell, nn::Gru(2, 3, rng)(line).state});

  const nn::Normal normal{.mean = x, .stddev = x};
  const nn::TanhNormal squashed{.mean = x, .stddev = x};
  const nn::Categorical choice(x, x > 0);
  const nn::Bernoulli coin{.logits = x};
  Check({normal.LogProb(normal.Sample(rng)), normal.Rsample(rng), normal.Entropy(),
         squashed.LogProb(squashed.Sample(rng)), squashed.RsampleWithLogProb(rng).log_prob,
         choice.LogProb(choice.Sample(rng)), choice.Entropy(), choice.log_probs(), coin.LogProb(coin.Sample(rng)),
         coin.Entropy()});
}

void UseModules(const Net& net, const Tensor& x) {
  const nn::ModuleRef any = net;
  const nn::NamedVariable first = nn::NamedParameters(any).at(0);
  Check(first.name == "body.0.weight" && first.variable.SharesCellWith(nn::Parameters(net)[0]) &&
        nn::NamedVariables(net).size() == 3);
  nn::SetTraining(net, false);
  nn::SetFrozen(net, false);
  const Net clone = nn::Clone(net, nn::CloneOptions{.device = "cpu", .dtype = kF32});
  Check(Close(nn::CallWith(clone, nn::ParameterValues(net), x), net(x)) && !nn::Summary(net).empty() &&
        !first.variable.frozen());
  Check(clone.scale.Assign(Full({}, 2)));
  Check(AssignAll({clone.scale}, {Ones({})}));
  Check(nn::Save(net, "mem://net"));
  const nn::LoadReport report =
      nn::Load(clone, "mem://net",
               nn::LoadOptions{
                   .rename = [](const std::string& name) { return name; }, .allow_missing = true, .allow_extra = true})
          .value();
  Check(report.missing.empty() && report.extra.empty() && nn::LoadStateDict(clone, nn::StateDict(net)).ok());
  const nn::Averaged average(net, nn::AveragedOptions{.decay = 0.9});
  Check(average.Update(net).ok() && average(x).ok());
}

void UseOptimizers(const Net& net, const Tensor& x, Generator& rng) {
  const std::vector<Variable> parameters = nn::Parameters(net);
  const nn::Schedule schedule = nn::WarmUp(2, nn::CosineDecay(9, 0.1));
  nn::Adam adam(parameters,
                nn::AdamOptions{.learning_rate = 1e-2, .beta1 = 0.8, .beta2 = 0.9, .eps = 1e-6, .weight_decay = 0.1},
                nn::StepOptions{.ranks = {},
                                .bucket_bytes = 100,
                                .loss_scaling = nn::LossScaling{.initial = 2, .growth_interval = 5},
                                .accumulate = 2,
                                .skip_non_finite = true,
                                .clip_value = 1,
                                .clip_norm = 1,
                                .schedule = schedule});
  nn::AdamW adam_w(
      nn::ParameterGroups{nn::ParameterGroup{.parameters = parameters, .learning_rate_scale = 2, .weight_decay = 0}},
      nn::AdamWOptions{.learning_rate = 1e-2, .beta1 = 0.8, .beta2 = 0.9, .eps = 1e-6, .weight_decay = 0.1});
  nn::Sgd sgd(parameters, nn::SgdOptions{.learning_rate = 1e-2, .momentum = 0.9, .nesterov = true, .weight_decay = 0.1},
              {.schedule = nn::LinearDecay(9)});
  nn::RmsProp rms(
      parameters,
      nn::RmsPropOptions{
          .learning_rate = 1e-2, .alpha = 0.9, .eps = 1e-6, .weight_decay = 0.1, .momentum = 0.9, .centered = true},
      {.schedule = nn::StepDecay(3, 0.5)});
  const auto loss = [&] { return Mean(Square(net(x))); };
  std::vector<Tensor> gradients = Grad(loss, parameters)();
  nn::ClipByValue(absl::MakeSpan(gradients), 1);
  Check({nn::ClipByNorm(absl::MakeSpan(gradients), 1)});
  for (nn::Optimizer* optimizer : std::initializer_list<nn::Optimizer*>{&adam, &adam_w, &sgd, &rms}) {
    Check(optimizer->status().ok() && optimizer->SetLearningRate(0.1).ok() && optimizer->Step(gradients).ok());
    Check({optimizer->Minimize(loss), optimizer->ScaleLoss(loss()), optimizer->learning_rate(),
           optimizer->ScheduledLearningRate(), optimizer->steps(), optimizer->skipped_steps(),
           optimizer->parameters()[0]});
  }
  nn::Lbfgs lbfgs(
      parameters,
      nn::LbfgsOptions{
          .learning_rate = 1, .iterations = 2, .history = 3, .gradient_tolerance = 0, .change_tolerance = 0});
  Check({lbfgs.Minimize(loss), lbfgs.Step(ValueAndGrad(loss, parameters)), lbfgs.iterations(), adam.loss_scale()});

  for (const auto& [batch] : nn::Batches({x}, nn::BatchesOptions{.size = 1, .shuffle = &rng, .drop_last = true}))
    Check({batch});
  nn::BatchStream stream(
      {x}, rng, nn::BatchStreamOptions{.size = 2, .drop_last = true, .ranks = {}, .device = "cpu", .prefetch = true});
  Check(stream.Next()[0].ok() && stream.epoch() == 1 && stream.example() == 0 && stream.batches_per_epoch() == 1);
  const nn::RunState state = {nn::RunPart("model", net), {"optimizer", adam}, {"generator", rng}, {"data", stream}};
  Check(nn::SaveCheckpoint(state, "mem://run", Communicator()));
  Check(nn::LoadCheckpoint(state, "mem://run"));
}

}  // namespace

void UseNetworks() {
  Generator rng(0);
  const Net net{{nn::Linear(2, 1, rng), nn::Layer(Tanh)}};
  UseLayers(rng);
  UseModules(net, Eye(2));
  UseOptimizers(net, Eye(2), rng);
}

}  // namespace compatibility
