// A model's weights, to and from named tensors and files.
#pragma once

#include <spool/io/tensor_file.h>
#include <spool/nn/module.h>

#include <functional>
#include <string>
#include <vector>

namespace spool::nn {

// The values of the parameters and buffers at one moment, between the steps of any thread that trains. A tied weight
// comes under each of its names.
TensorMap StateDict(ModuleRef module);

struct SaveOptions {
  // Which variables to write, such as the adapters alone. All of them, if it is empty.
  std::function<bool(const NamedVariable& variable)> filter = {};
  // Maps a name in the model to that in the file. An empty result leaves the tensor out.
  std::function<std::string(const std::string& name)> rename = {};
};

// Writes them as safetensors, or as npz if the path ends in ".npz". It is an error if the options leave nothing.
absl::Status Save(ModuleRef module, const std::string& path, const SaveOptions& options = {});

struct LoadOptions {
  // Maps a name in the file to that in the model. An empty result leaves the tensor out.
  std::function<std::string(const std::string& name)> rename = {};
  // For loading part of a model, and for loading from part of a file.
  bool allow_missing = false;
  bool allow_extra = false;
  // For local safetensors: a variable on the CPU that needs no conversion reads the file's pages where they lie, and
  // processes share them. Nothing may write over that file while the model lasts. Spool's own saves do not.
  bool map = false;
};

// What those two let through.
struct LoadReport {
  // The model's names that the file lacks.
  std::vector<std::string> missing;
  // The file's names that the model lacks.
  std::vector<std::string> extra;
};

// Assigns each variable the tensor of its name, which goes to the variable's device. A floating tensor takes the
// variable's floating dtype, if that holds its values, and an integer one may widen. A tied weight needs only one of
// its names. An 8-bit weight takes a floating tensor too.
//
// If anything does not fit, nothing changes, and the error lists every name that is missing, extra or misshapen.
absl::StatusOr<LoadReport> LoadStateDict(ModuleRef module, const TensorMap& tensors, const LoadOptions& options = {});
// The same from any file that TensorFile opens. Only the tensors that are used are read.
absl::StatusOr<LoadReport> Load(ModuleRef module, const std::string& path, const LoadOptions& options = {});

}  // namespace spool::nn
