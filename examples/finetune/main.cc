// Gives an ONNX image classifier a new head for your own classes, and saves it as ONNX again.
#include <spool/spool.h>

#include <absl/flags/flag.h>
#include <absl/strings/str_format.h>

#include <filesystem>

#include "command_line.h"
#include "pictures.h"
#include "progress.h"

ABSL_FLAG(std::string, model, "", "an ONNX classifier of f32[batch, 3, height, width] that ends in a linear layer");
ABSL_FLAG(std::string, pictures, "", "a folder with a folder of pictures for each class");
ABSL_FLAG(std::string, output, "tuned.onnx", "the new model. Its classes are in the order of their names");
ABSL_FLAG(int, size, 224, "the side of a picture, if the model leaves it free");
ABSL_FLAG(bool, imagenet, true,
          "the model takes colours with ImageNet's means and deviations taken out, not from -1 to 1");
ABSL_FLAG(int, steps, 300, "steps of Adam, each on all the pictures");
ABSL_FLAG(uint64_t, seed, 0, "seeds the head");

namespace {

namespace nn = spool::nn;
using spool::Tensor;

// What goes into the model's last matrix product.
Tensor Features(const spool::OnnxModel& model, const Tensor& pictures) {
  absl::StatusOr<spool::Graph> graph = spool::TraceGraph([&](const Tensor& x) { return model(x); }, pictures);
  if (!graph.ok()) return spool::ErrorTensor(graph.status());
  const auto is_product = [](const spool::GraphNode& node) {
    return node.op == &spool::ops::kLinear || node.op == &spool::ops::kMatMul;
  };
  const auto last = std::find_if(graph->nodes.rbegin(), graph->nodes.rend(), is_product);
  if (last == graph->nodes.rend())
    return spool::ErrorTensor(absl::InvalidArgumentError("the model does not end in a linear layer"));
  graph->outputs = {last->inputs[0]};
  const auto body = MakeFunction("features", *std::move(graph));
  if (!body.ok()) return spool::ErrorTensor(body.status());
  Tensor features;
  (*body)->Call({pictures}, {&features, 1});
  return Reshape(features, {pictures.dim(0), -1});
}

// One picture at a time, which a model with a fixed batch takes too.
absl::StatusOr<Tensor> FeaturesOfAll(const spool::OnnxModel& model, const Pictures& pictures,
                                     const spool::Shape& shape) {
  const bool imagenet = absl::GetFlag(FLAGS_imagenet);
  const Tensor mean = imagenet ? spool::Constant<float>({0.485, 0.456, 0.406}, {3, 1, 1}) : spool::Scalar(0.5F);
  const Tensor stddev = imagenet ? spool::Constant<float>({0.229, 0.224, 0.225}, {3, 1, 1}) : spool::Scalar(0.5F);
  const auto features =
      spool::Compile([&](const Tensor& x) { return Features(model, BroadcastTo((x - mean) / stddev, shape)); });
  Progress progress("reading", std::ssize(pictures.paths));
  std::vector<Tensor> rows;
  for (const std::string& path : pictures.paths) {
    const absl::StatusOr<Tensor> picture = ReadPicture(path, shape[2], shape[3]);
    RETURN_IF_ERROR(picture.status());
    RETURN_IF_ERROR(rows.emplace_back(Select(features(*picture), 0, 0)).status());
    progress.Show(std::ssize(rows), 0);
  }
  return spool::Stack(rows);
}

// It learns on standardised features, and then takes that step into its own weights.
absl::StatusOr<nn::Linear> FitHead(const Tensor& features, const Tensor& labels, int64_t classes) {
  spool::Generator rng(absl::GetFlag(FLAGS_seed));
  const Tensor mean = Mean(features, 0);
  const Tensor spread = Maximum(Sqrt(Mean(Square(features - mean))), 1e-12);
  const Tensor standard = (features - mean) / spread;
  const nn::Linear head(features.dim(1), classes, rng);
  nn::AdamW adam(nn::Parameters(head), {.learning_rate = 1e-2});
  for (int step = 0; step < absl::GetFlag(FLAGS_steps); ++step)
    RETURN_IF_ERROR(adam.Minimize([&] { return CrossEntropy(head(standard), labels); }).status());
  return nn::Linear(spool::Variable(head.weight / spread), spool::Variable(head(-mean / spread)));
}

// Every fifth picture is held out for this.
absl::Status ReportAccuracy(const Tensor& features, const Pictures& pictures) {
  std::vector<int64_t> parts[2];
  for (int64_t i = 0; i < features.dim(0); ++i) parts[i % 5 == 4 ? 1 : 0].push_back(i);
  if (parts[1].empty()) return absl::OkStatus();
  const auto part = [&](const Tensor& all, int which) { return Take(all, spool::CopyOf(parts[which])); };
  const Tensor labels = spool::CopyOf(pictures.labels);
  const absl::StatusOr<nn::Linear> head = FitHead(part(features, 0), part(labels, 0), std::ssize(pictures.classes));
  RETURN_IF_ERROR(head.status());
  const absl::StatusOr<int64_t> right = Sum(ArgMax((*head)(part(features, 1)), 1) == part(labels, 1)).Item<int64_t>();
  if (right.ok()) absl::PrintF("right on %d of %d pictures that were held out\n", *right, parts[1].size());
  return right.status();
}

absl::Status Run() {
  const std::string output = absl::GetFlag(FLAGS_output);
  if (absl::GetFlag(FLAGS_model).empty() || absl::GetFlag(FLAGS_pictures).empty())
    return absl::InvalidArgumentError("it needs --model and --pictures; see --help");
  std::error_code not_there;
  if (std::filesystem::equivalent(absl::GetFlag(FLAGS_model), output, not_there))
    return absl::InvalidArgumentError("--output must not be the file of --model");
  const absl::StatusOr<spool::OnnxModel> model = spool::LoadOnnx(absl::GetFlag(FLAGS_model));
  RETURN_IF_ERROR(model.status());
  spool::Shape shape = model->inputs().size() == 1 ? model->inputs()[0].shape.value_or(spool::Shape()) : spool::Shape();
  if (shape.size() != 4 || (shape[1] != 3 && shape[1] != -1))
    return absl::InvalidArgumentError("the model must have one input, of [batch, 3, height, width]");
  const std::string input = model->inputs()[0].name;
  const std::vector<std::string> unbatched(shape[0] < 0 ? 0 : 1, input);
  const int64_t size = absl::GetFlag(FLAGS_size);
  const int64_t free_sizes[] = {1, 3, size, size};
  for (int axis = 0; axis < 4; ++axis) shape[axis] = shape[axis] < 0 ? free_sizes[axis] : shape[axis];
  if (std::min(shape[2], shape[3]) < 1) return absl::InvalidArgumentError("--size must be positive");

  const absl::StatusOr<Pictures> pictures = FindPictures(absl::GetFlag(FLAGS_pictures));
  RETURN_IF_ERROR(pictures.status());
  for (size_t i = 0; i < pictures->classes.size(); ++i)
    absl::PrintF("class %d: %s, %d pictures\n", i, spool::DisplayPath(pictures->classes[i]),
                 std::ranges::count(pictures->labels, i));
  const absl::StatusOr<Tensor> features = FeaturesOfAll(*model, *pictures, shape);
  RETURN_IF_ERROR(features.status());
  RETURN_IF_ERROR(ReportAccuracy(*features, *pictures));

  const absl::StatusOr<nn::Linear> head =
      FitHead(*features, spool::CopyOf(pictures->labels), std::ssize(pictures->classes));
  RETURN_IF_ERROR(head.status());
  const auto tuned = [&](const spool::TensorMap& given) -> spool::TensorMap {
    return {{"logits", (*head)(Features(*model, given.at(input)))}};
  };
  RETURN_IF_ERROR(
      spool::SaveOnnx(tuned, {{input, spool::Zeros(shape)}}, output, {unbatched, nn::NamedVariables(*model)}).status());
  absl::PrintF("saved the model in %s\n", spool::DisplayPath(output));
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  return RunExample(argc, argv,
                    {"finetune",
                     "Gives an ONNX image classifier a new head, from a folder of pictures.",
                     {"model", "pictures", "output", "size", "imagenet", "steps", "seed"}},
                    Run);
}
