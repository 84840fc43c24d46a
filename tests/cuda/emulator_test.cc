// That the emulator stops what a GPU would not forgive, and what kogia says to a GPU that does
// not suit. These need the emulator itself.

#include <cstdlib>

#include "both_backends.h"
#include "emulator/fibers.h"

namespace kogia::test {
namespace {

using cuda::Kernel;

class Emulator : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(gpu.device().facts().name, "Emulated GPU"); }

  template <class Job>
  void run(Kernel kernel, const cuda::Shape& shape, const Job& job) {
    gpu.queue().launch(kernel, shape, job);
    gpu.queue().finish();
  }

  // Into shared memory.
  [[nodiscard]] cuda::RowsJob reading_row() const {
    return {1,
            1,
            {1},
            {{.rows = 1,
              .width = 64,
              .threads = 32,
              .from = {reinterpret_cast<std::byte*>(row.data)}}}};
  }

  CpuBackend cpu{default_kernels(), 1, Precision::fast};
  CudaBackend gpu{cpu};
  FloatView row = cuda::view(gpu.tensor(1, 64));
};

TEST_F(Emulator, KeepsTheTwoMemoriesApart) {
  Values own(64);
  EXPECT_DEATH(*static_cast<volatile float*>(row.data) = 1, "");
  EXPECT_DEATH(run(Kernel::copy, {1, 64}, cuda::CopyJob{as_matrix(own, 64).host(), row}),
               "given memory of the host");
  const std::array table = {reinterpret_cast<std::byte*>(own.data())};
  cuda::RowsJob store = reading_row();
  store.chains[0].store = {{0, 64},
                           {gpu.put<cuda::PageList>(std::array{cuda::PageList{}}), 1, 256, 1, {64}},
                           gpu.put<cuda::RowPlace>(std::array{cuda::RowPlace{}}),
                           gpu.put<std::byte*>(table)};
  EXPECT_DEATH(run(Kernel::rows, {1, 32, 256}, store), "out of the GPU's memory");
  EXPECT_DEATH(gpu.device().stream().upload(reinterpret_cast<std::byte*>(row.data), table[0], 4),
               "not pinned");
}

TEST_F(Emulator, DoesNothingBeforeItIsWaitedFor) {
  auto* const there = reinterpret_cast<std::byte*>(row.data);
  std::byte* const pinned = gpu.queue().staging(2);
  pinned[0] = std::byte{7};
  gpu.queue().send({there, pinned, 1});
  gpu.device().stream().download(pinned + 1, there, 1);
  EXPECT_NE(pinned[1], pinned[0]);
  EXPECT_DEATH((pinned[0] = {}, gpu.queue().finish()), "source changed");
  gpu.queue().finish();
  EXPECT_EQ(pinned[1], pinned[0]);
}

TEST_F(Emulator, KnowsTheLimits) {
  EXPECT_DEATH(run(Kernel::copy, {1, 512}, cuda::CopyJob{row, row}), "too many threads");
  EXPECT_DEATH(gpu.device().stream().launch({Kernel::copy, {1, 32, 100 << 10}}),
               "too much shared memory");
  const cuda::ProbeJob misaligned{reinterpret_cast<std::byte*>(row.data + 1), 16, 1, nullptr};
  EXPECT_DEATH(run(Kernel::probe, {1, 32}, misaligned), "misaligned");
  EXPECT_DEATH(run(Kernel::rows, {1, 32, 252}, reading_row()), "leaves shared memory");
#ifdef KOGIA_SANITIZE
  Arena apart(gpu.device().memory(true));
  EXPECT_DEATH(run(Kernel::copy, {1, 64},
                   cuda::CopyJob{row, {reinterpret_cast<float*>(apart.bytes(252)), 1, 64, 64}}),
               "AddressSanitizer");
#endif
}

TEST_F(Emulator, FindsDivergence) {
  using emulator::running;
  const auto block = [](const std::function<void()>& kernel) {
    emulator::run_grid(1, 64, 0, kernel);
  };
  EXPECT_DEATH(block([] { running.thread < 32 ? emulator::meet_block(1) : void(); }),
               "warps diverge");
  EXPECT_DEATH(block([] { emulator::meet_warp(running.thread % 2); }), "lanes diverge");
}

TEST_F(Emulator, RunsWarpsInChangingOrders) {
  std::vector<int> last(4);
  emulator::run_grid(4, 64, 0, [&] { last[emulator::running.block] = emulator::running.thread; });
  EXPECT_THAT(last, testing::UnorderedElementsAre(0, 31, 32, 63));
}

// Here the same kernels come with other arguments, which no graph may miss.
TEST_F(Emulator, AGraphFollowsItsArguments) {
  for (Size step = 0; step < 4; ++step) {
    const StepScope scope(gpu, 1);
    Values values = {1, 2, 3, 4, 5, 6, 7};
    const FloatView from = cuda::view(gpu.table(as_matrix(values, 7)));
    for (Size i = 0; i < 3; ++i) {
      gpu.queue().launch(
          Kernel::copy, {1, 32},
          cuda::CopyJob{from.col_range(i < 2 ? i : i + step, 1), row.col_range(i, 1)});
    }
    Values back(3);
    gpu.download(std::array{cuda::Queue::Transfer{reinterpret_cast<std::byte*>(back.data()),
                                                  reinterpret_cast<std::byte*>(row.data), 12}});
    EXPECT_THAT(back, testing::ElementsAre(1, 2, 3 + step));
  }
  EXPECT_EQ(gpu.queue().counts().graph_runs, 3);
  EXPECT_EQ(gpu.queue().counts().graph_changes, 2);
}

TEST_F(Emulator, TheGpuIsOpenedOnce) {
  cuda::open_device();
  setenv("KOGIA_EMULATED_HAS_KERNELS", "0", 1);
  EXPECT_NO_THROW(cuda::open_device());
  unsetenv("KOGIA_EMULATED_HAS_KERNELS");
}

TEST_F(Emulator, AnUnsuitableMachineIsExplained) {
  struct Case {
    const char *setting, *value, *message;
  };
  for (const Case& c : {Case{"KOGIA_EMULATED_GPUS", "0", "CUDA finds no GPU"},
                        Case{"KOGIA_EMULATED_DRIVER", "11040", "too old: it runs CUDA 11.4"},
                        Case{"KOGIA_EMULATED_ARCHITECTURE", "75", "is sm_75, and kogia needs"},
                        Case{"KOGIA_EMULATED_HAS_KERNELS", "0", "ARCHITECTURES=86"},
                        Case{"KOGIA_EMULATED_MEGABYTES", "40", "the GPU is out of memory"}}) {
    setenv(c.setting, c.value, 1);
    EXPECT_THAT(error_of([] { cuda::open_device(); }), testing::HasSubstr(c.message));
    unsetenv(c.setting);
  }
}

}  // namespace
}  // namespace kogia::test
