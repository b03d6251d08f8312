#include <spool/base/platform/native_file.h>
#include <spool/base/platform/subprocess.h>

#include <cerrno>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

namespace spool::internal {

#ifdef __EMSCRIPTEN__

absl::StatusOr<FinishedProgram> RunProgram(absl::Span<const std::string>) {
  return absl::UnimplementedError("WebAssembly cannot start a program");
}

#else

absl::StatusOr<FinishedProgram> RunProgram(absl::Span<const std::string> arguments) {
  constexpr size_t kMaxOutput = 4096;
  std::vector<char*> pointers;
  for (const std::string& argument : arguments) pointers.push_back(const_cast<char*>(argument.c_str()));
  pointers.push_back(nullptr);
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return SystemError(errno);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  pid_t child = 0;
  const int error = posix_spawnp(&child, pointers[0], &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);

  std::string output;
  for (ssize_t count = 1; error == 0 && (count > 0 || (count < 0 && errno == EINTR));) {
    char bytes[kMaxOutput];
    count = read(ends[0], bytes, sizeof(bytes));
    if (count > 0) output.append(bytes, std::min<size_t>(count, kMaxOutput - output.size()));
  }
  close(ends[0]);
  if (error != 0) return SystemError(error);
  // A host that ignores SIGCHLD gets no status, which then counts as success.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return FinishedProgram{WIFEXITED(status) && WEXITSTATUS(status) == 0, std::move(output)};
}

#endif

}  // namespace spool::internal
