// Stands before the real NVRTC. A source must get through that, and is then compiled again for the host, to be run.
// What Spool takes for a cubin is the path of that shared library.
#include <absl/strings/str_cat.h>

#include <cstdio>
#include <cstring>
#include <dlfcn.h>
#include <filesystem>
#include <fstream>
#include <nvrtc.h>
#include <spawn.h>
#include <sstream>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/emulator/machine.h"
#include "tests/emulator/threads.h"

// NOLINTBEGIN(readability-identifier-naming)
struct _nvrtcProgram {
  nvrtcProgram real = nullptr;
  std::filesystem::path folder;
  std::string library;
};

namespace {

namespace emulator = spool::emulator;

void* RealFunction(const char* name) {
  static void* const library = dlopen(SPOOL_REAL_NVRTC, RTLD_NOW | RTLD_LOCAL);
  return dlsym(library, name);
}
#define SPOOL_REAL(function) reinterpret_cast<decltype(function)*>(RealFunction(#function))

void WriteText(const std::filesystem::path& path, const std::string& text, std::ios::openmode mode = {}) {
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path, mode) << text;
}

// Gives each kernel of the real program a function that registers it.
std::string Registrations(nvrtcProgram real) {
  size_t size = 0;
  SPOOL_REAL(nvrtcGetPTXSize)(real, &size);
  std::string ptx(size, '\0');
  SPOOL_REAL(nvrtcGetPTX)(real, ptx.data());
  std::string text;
  std::istringstream words(ptx);
  for (std::string word; words >> word;) {
    if (word != ".entry" || !std::getline(words >> std::ws, word, '(')) continue;
    absl::StrAppend(&text, "extern \"C\" const void* Register", word, "() { return spool::emulator::Register(", word,
                    "); }\n");
  }
  return text;
}

bool RunCommand(std::vector<std::string> words) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t child = 0;
  int status = 1;
  if (posix_spawn(&child, arguments[0], nullptr, nullptr, arguments.data(), environ) == 0) waitpid(child, &status, 0);
  return status == 0;
}

}  // namespace

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name, int headers,
                               const char* const* texts, const char* const* names) {
  std::string folder = std::filesystem::temp_directory_path() / "spool-nvrtc-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return NVRTC_ERROR_PROGRAM_CREATION_FAILURE;
  _nvrtcProgram& made = *(*program = new _nvrtcProgram{.folder = folder, .library = {}});
  // The loader knows a library by its path, so none may come twice.
  made.library = made.folder / absl::StrCat("kernels", emulator::counters().compilations++, ".so");
  WriteText(made.folder / "source.cc", source);
  for (int i = 0; i < headers; ++i) WriteText(made.folder / names[i], texts[i]);
  return SPOOL_REAL(nvrtcCreateProgram)(&made.real, source, name, headers, texts, names);
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  if (!emulator::settings().nvrtc_works) return NVRTC_ERROR_BUILTIN_OPERATION_FAILURE;
  if (const nvrtcResult real = SPOOL_REAL(nvrtcCompileProgram)(program->real, count, options); real != NVRTC_SUCCESS) {
    return real;
  }
  WriteText(program->folder / "source.cc", Registrations(program->real), std::ios::app);
  const bool built = RunCommand({SPOOL_HOST_COMPILER, "-std=c++20", "-shared", "-fPIC", "-ffp-contract=off", "-w",
                                 "-D__CUDACC_RTC__", "-I", program->folder, "-I", SPOOL_SOURCE_DIR, "-include",
                                 "tests/emulator/device.h", program->folder / "source.cc", "-o", program->library});
  // It stays loaded when its file has gone.
  return built && dlopen(program->library.c_str(), RTLD_NOW) != nullptr ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  const nvrtcResult real = SPOOL_REAL(nvrtcGetCUBINSize)(program->real, size);
  // There is none for a virtual architecture.
  if (*size > 0) *size = program->library.size() + 1;
  return real;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  std::memcpy(cubin, program->library.c_str(), program->library.size() + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return SPOOL_REAL(nvrtcGetProgramLogSize)(program->real, size);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return SPOOL_REAL(nvrtcGetProgramLog)(program->real, log);
}

const char* nvrtcGetErrorString(nvrtcResult result) { return SPOOL_REAL(nvrtcGetErrorString)(result); }

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  const std::unique_ptr<_nvrtcProgram> owned(std::exchange(*program, nullptr));
  std::filesystem::remove_all(owned->folder);
  return SPOOL_REAL(nvrtcDestroyProgram)(&owned->real);
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption*, void**, unsigned,
                                cudaLibraryOption*, void**, unsigned) {
  *library = static_cast<cudaLibrary_t>(dlopen(static_cast<const char*>(code), RTLD_NOW | RTLD_NOLOAD));
  return *library != nullptr ? cudaSuccess : cudaErrorInvalidKernelImage;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  auto* registration = reinterpret_cast<void* (*)()>(dlsym(library, absl::StrCat("Register", name).c_str()));
  if (registration == nullptr) return cudaErrorSymbolNotFound;
  *kernel = static_cast<cudaKernel_t>(registration());
  return cudaSuccess;
}
// NOLINTEND(readability-identifier-naming)
