#include <algorithm>
#include <atomic>
#include <optional>
#include <vector>

#include "backend/cuda/device/driver_stream.h"
#include "base/fail.h"

// The compiled kernels, from image.cc.in.
extern "C" const unsigned char kogia_gpu_image[];

namespace kogia::cuda {
namespace {

// Goes up with every change to the order or the rounding of a kernel's sums.
constexpr int kernels_version = 8;

class DriverDevice final : public CudaDevice, DriverContext {
 public:
  explicit DriverDevice(int rank) : DriverContext{load_driver()} {
    int count = 0;
    call.check(call.cuDeviceGetCount(&count), "finding the GPU");
    call.check(call.cuDeviceGet(&handle_, rank % std::max(count, 1)), "finding the GPU");
    describe();
    CUcontext made = nullptr;
    call.check(call.cuDevicePrimaryCtxRetain(&made, handle_), "opening the GPU");
    context.reset(made, [this](CUcontext) { call.cuDevicePrimaryCtxRelease(handle_); });
    load_kernels();
    for (std::optional<DriverStream>& one : streams_)
      one.emplace(*this, static_cast<DriverContext&>(*this), &one != streams_.data());
    blas.emplace(allocate(Blas::workspace_bytes));
    facts_.numerics = fmt::format("{} {} {} {}", kernels_version, CUDA_VERSION, blas->version(),
                                  facts_.processors);
  }
  ~DriverDevice() override {
    call.cuCtxSetCurrent(context.get());
    blas.reset();
  }

  [[nodiscard]] const DeviceFacts& facts() const override { return facts_; }

  Size free_bytes() override {
    std::size_t free = 0;
    std::size_t total = 0;
    call.check(driver().cuMemGetInfo(&free, &total), "asking for its free memory");
    return static_cast<Size>(free);
  }

  Allocation allocate(Size bytes) override {
    CUdeviceptr address = 0;
    const CUresult result = driver().cuMemAlloc(&address, bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      fail(
          "the GPU is out of memory: {:.2f} GB more are needed, and {:.2f} GB are free. Use a "
          "shorter context, fewer sequences at once or a smaller chunk",
          bytes / 1e9, free_bytes() / 1e9);
    }
    call.check(result, "allocating memory");
    return {reinterpret_cast<std::byte*>(address), [this](std::byte* data) {
              call.cuCtxSetCurrent(context.get());
              call.cuMemFree(address_of_data(data));
            }};
  }

  // With unified addressing, which every GPU here has, kernels reach it at the same address.
  Allocation allocate_pinned(Size bytes) override {
    void* memory = nullptr;
    call.check(driver().cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_DEVICEMAP),
               "pinning memory of the host");
    return {static_cast<std::byte*>(memory), [this](std::byte* data) {
              call.cuCtxSetCurrent(context.get());
              call.cuMemFreeHost(data);
            }};
  }

  Allocation pin(std::span<std::byte> memory) override {
    if (driver().cuMemHostRegister(memory.data(), memory.size(), 0) != CUDA_SUCCESS) return nullptr;
    return {memory.data(), [this](std::byte* data) {
              call.cuCtxSetCurrent(context.get());
              for (const auto& one : streams_) call.cuStreamSynchronize(one->handle());
              call.cuMemHostUnregister(data);
            }};
  }

  Stream& stream() override { return *streams_[0]; }
  Stream& copy_stream(int index) override { return *streams_[1 + index]; }

  std::vector<LaunchTime> time_launches(const std::function<void()>& work) override {
    const auto timer = std::make_shared<LaunchTimer>(call, streams_[0]->handle());
    streams_[0]->timer = timer;
    work();
    stream().finish();
    return timer->times();
  }

 private:
  void describe() {
    const auto attribute = [&](CUdevice_attribute which) {
      int value = 0;
      call.check(call.cuDeviceGetAttribute(&value, which, handle_), "asking about the GPU");
      return value;
    };
    std::array<char, 256> name{};
    call.check(call.cuDeviceGetName(name.data(), name.size() - 1, handle_), "naming the GPU");
    facts_.name = name.data();
    CUuuid uuid{};
    call.check(call.cuDeviceGetUuid(&uuid, handle_), "naming the GPU");
    facts_.uuid.assign(uuid.bytes, sizeof uuid.bytes);
    facts_.processors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    facts_.shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    architecture_ = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                    attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    if (architecture_ < 80) {
      fail("{} is sm_{}, and kogia needs sm_80 (Ampere) or later: use device 'cpu'", facts_.name,
           architecture_);
    }
  }

  void load_kernels() {
    CUmodule loaded = nullptr;
    const CUresult result = driver().cuModuleLoadData(&loaded, kogia_gpu_image);
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION ||
        result == CUDA_ERROR_JIT_COMPILER_NOT_FOUND || result == CUDA_ERROR_INVALID_IMAGE) {
      fail(
          "this kogia has no kernels that the driver can load for {}: build it with "
          "-DKOGIA_CUDA_ARCHITECTURES={}",
          facts_.name, architecture_);
    }
    call.check(result, "loading the kernels");
    module.reset(loaded, call.cuModuleUnload);
    for (std::size_t i = 0; i < kernel_names.size(); ++i) {
      call.check(call.cuModuleGetFunction(&functions[i], loaded, kernel_names[i]),
                 "loading the kernels");
      call.check(
          call.cuFuncSetAttribute(functions[i], CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                  static_cast<int>(facts_.shared_bytes)),
          "loading the kernels");
    }
  }

  CUdevice handle_ = 0;
  int architecture_ = 0;
  DeviceFacts facts_;
  std::array<std::optional<DriverStream>, 1 + copy_streams> streams_;
};

// Never closed, since the driver may shut down before static objects do.
std::atomic<CudaDevice*> idle_device{nullptr};
std::atomic<int> local_rank{0};

void keep_or_close(CudaDevice* device) {
  try {
    device->stream().finish();
    device = idle_device.exchange(device);
  } catch (const Error&) {
    // Only closing it clears a kernel's failure.
  }
  delete device;
}

}  // namespace

std::shared_ptr<CudaDevice> open_device() {
  CudaDevice* const idle = idle_device.exchange(nullptr);
  return {idle != nullptr ? idle : new DriverDevice(local_rank), keep_or_close};
}

void close_idle_device() { delete idle_device.exchange(nullptr); }

void set_local_rank(int rank) {
  if (local_rank.exchange(rank) != rank) close_idle_device();
}

}  // namespace kogia::cuda
