#include "base/child_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "base/fail.h"

extern "C" char** environ;  // NOLINT(readability-redundant-declaration): macOS's headers lack it

namespace kogia {

ChildProcess::ChildProcess(const std::vector<std::string>& arguments, const OpenFile& input) {
  std::array ends = {-1, -1};
  if (pipe(ends.data()) != 0) throw_file_error(arguments[0]);
  output_.emplace(ends[0], arguments[0]);
  const OpenFile its_end(ends[1], arguments[0]);
  for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
  lseek(input.descriptor(), 0, SEEK_SET);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, input.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
  sigset_t ignored_here;
  sigemptyset(&ignored_here);
  sigaddset(&ignored_here, SIGPIPE);
  posix_spawnattr_t settings;
  posix_spawnattr_init(&settings);
  posix_spawnattr_setsigdefault(&settings, &ignored_here);
  posix_spawnattr_setflags(&settings, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
  std::vector<char*> words(arguments.size() + 1);
  for (std::size_t i = 0; i < arguments.size(); ++i)
    words[i] = const_cast<char*>(arguments[i].c_str());
  const int error = posix_spawnp(&id_, words[0], &files, &settings, words.data(), environ);
  posix_spawnattr_destroy(&settings);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) fail("cannot start {}: {}", arguments[0], std::generic_category().message(error));
}

ChildProcess::~ChildProcess() {
  if (id_ == 0) return;
  kill(-id_, SIGKILL);
  wait();
}

std::size_t ChildProcess::read(std::span<char> buffer) {
  for (;;) {
    const ssize_t count = ::read(output_->descriptor(), buffer.data(), buffer.size());
    if (count >= 0) return count;
    if (errno != EINTR) throw_file_error("a program's output");
  }
}

int ChildProcess::wait() {
  int status = 0;
  while (waitpid(id_, &status, 0) < 0 && errno == EINTR) {
  }
  id_ = 0;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace kogia
