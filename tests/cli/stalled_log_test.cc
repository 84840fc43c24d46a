#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "cli/background_writer.h"
#include "command_fixture.h"

namespace kogia::test {
namespace {

// A pipe that takes no more until it is read.
Channel full_pipe() {
  const Channel pipe = Channel::from_child();
  fcntl(pipe.theirs, F_SETFL, O_NONBLOCK);
  while (write(pipe.theirs, "........", 8) > 0) {
  }
  fcntl(pipe.theirs, F_SETFL, 0);
  return pipe;
}

TEST(StalledLog, LinesPastAMegabyteAreDroppedAndCounted) {
  const Channel pipe = full_pipe();
  std::string heard;
  {
    cli::BackgroundWriter writer(pipe.theirs);
    for (int i = 0; i < 3000; ++i) writer.write(std::string(999, 'x') + '\n');
    for (std::array<char, 1 << 16> block{}; !heard.ends_with("read them\n");) {
      heard.append(block.data(), read(pipe.ours, block.data(), block.size()));
    }
  }
  const Size dropped = std::stoll(heard.substr(heard.rfind("kogia: ") + 7));
  EXPECT_GT(dropped, 0);
  EXPECT_EQ(std::ranges::count(heard, 'x'), (3000 - dropped) * 999);
  close(pipe.ours);
  close(pipe.theirs);
}

TEST(StalledLog, AServerStartsAndEndsThoughNobodyReadsAStream) {
  const Arguments serve{"serve", data_path("chat"), "--port", "0", "--threads", "1", "--no-cache"};
  const Channel output = full_pipe();
  Process unheard(serve, Channel::to_child(), {-1, output.theirs});
  unheard.await_errors("ready");
  unheard.signal(SIGTERM);

  const Channel errors = full_pipe();
  Process unlogged(serve, Channel::to_child(), Channel::from_child(), {-1, errors.theirs});
  unlogged.await_output("listening");
  unlogged.signal(SIGTERM);
  EXPECT_EQ(unheard.finish().status, 0);
  EXPECT_THAT(unlogged.finish().status, testing::AnyOf(0, 130));  // 130 while it loads
  close(output.ours);
  close(errors.ours);
}

}  // namespace
}  // namespace kogia::test
