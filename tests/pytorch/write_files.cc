// write_files NPZ FOLDER: writes the tensors of an npz file in every format, for read_back.py.
#include <spool/spool.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::string folder = argv[2];
  spool::TensorMap tensors = spool::LoadTensors(argv[1]).value();
  tensors["bfloat16"] = Cast(tensors.at("float32"), spool::DType::kBF16);
  const spool::MetricsLog log = spool::MetricsLog::Open(folder + "/log").value();
  for (const absl::Status& status :
       {SaveNpz(tensors, folder + "/stored.npz"), SaveNpz(tensors, folder + "/compressed.npz", {.compress = true}),
        spool::SaveNpz({}, folder + "/nothing.npz"), SaveNpy(tensors.at("scalar"), folder + "/scalar.npy"),
        SaveSafetensors(tensors, folder + "/all.safetensors"),
        SaveSafetensors(tensors, folder + "/model.safetensors.index.json", {.shard_bytes = 100}),
        log.Add("loss/训练", 0, 2.5), log.Add("loss/训练", 300, -0.125)}) {
    if (status.ok()) continue;
    std::cerr << status << '\n';
    return 1;
  }
}
