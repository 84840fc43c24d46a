#pragma once

#include <functional>
#include <limits>
#include <optional>

#include "backend/attention.h"
#include "backend/engram.h"
#include "backend/moe.h"
#include "backend/profile.h"
#include "backend/sample.h"
#include "kogia/error.h"
#include "kogia/precision.h"

namespace kogia {

class Backward;

// A tensor lasts until the end of the innermost Backend::Scope, or of the StepScope.
enum class Lifetime : std::uint8_t { scope, step };

// Since the start, on a device that may lack some experts. Passes whose experts are all streamed to
// it do not count.
struct ExpertCounts {
  Size routes = 0;
  Size hits = 0;  // whose expert was there
  // Of short passes: the experts that the host has computed, those of each pass's first token, and
  // the time that all took.
  Size missed_experts = 0;
  Size first_tokens_missed = 0;
  double host_seconds = 0;
};

// What a backend has of the host. A device shares it with the CPU backend beside it.
struct HostContext {
  explicit HostContext(Precision wanted) : precision(wanted) {}

  const Precision precision;
  Arena arena;  // for what the host plans with
  Arena step_arena;
  Profile* profile = nullptr;
  ExpertCounts experts;
  // For benchmarks: fills in the experts of a layer's next tokens, in its router's place.
  std::function<void(Size layer, IndexView routes)> give_routes;
  // For whoever loads a model from files. The first fails if they have changed, and comes after
  // they are read and before the result is used.
  std::function<void()> check_files = [] {};
  std::function<void(const Weight&)> refuse_nan = [](const Weight& /*weight*/) {
    throw Error("a weight is not finite: it holds NaN");
  };
};

// How ops run on one device. The op of each primitive's name has its formula, and has checked the
// shapes. Tensors are in this backend's memory, and a primitive may only queue its work.
class Backend {
 public:
  // Frees, at its end, the tensors and the host's plans that were made during its life.
  class Scope {
   public:
    explicit Scope(Backend& backend, Lifetime lifetime = Lifetime::scope)
        : plans_(lifetime == Lifetime::scope ? backend.arena() : backend.host().step_arena),
          tensors_(backend.memory(lifetime)) {}

   private:
    Arena::Scope plans_, tensors_;
  };

  Backend(std::shared_ptr<HostContext> host, Location location)
      : host_(std::move(host)), location_(location) {}
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  [[nodiscard]] const std::shared_ptr<HostContext>& shared_host() const { return host_; }
  [[nodiscard]] HostContext& host() const { return *host_; }
  [[nodiscard]] Arena& arena() const { return host_->arena; }
  [[nodiscard]] Precision precision() const { return host_->precision; }
  // Until its end, the time counts for this op in the profile, if there is one.
  [[nodiscard]] Profile::Scope timed(std::string_view op, const Effort& effort = {},
                                     std::string_view format = {}) const {
    return {host_->profile, op, format, effort};
  }

  // ---- Memory and order. On the CPU, the three transfers return their argument.

  Tensor tensor(Size rows, Size cols, Format format = Format::f32,
                Lifetime lifetime = Lifetime::scope) {
    return tensor_at(memory(lifetime).bytes(bytes_of(format, rows * cols)), rows, cols, format);
  }
  [[nodiscard]] Tensor tensor_at(std::byte* data, Size rows, Size cols,
                                 Format format = Format::f32) const {
    return {data, rows, cols, cols, nullptr, format, location_};
  }
  // Of the values between ops, but for those that an op wants in float32.
  [[nodiscard]] virtual Format activation_format() const { return Format::f32; }
  virtual Arena& memory(Lifetime lifetime) = 0;
  // Outlives any step.
  virtual Allocation allocate(Size bytes) = 0;
  // A longer step goes through each layer in passes of this many tokens, and keeps only its carry.
  [[nodiscard]] virtual Size longest_pass() const { return std::numeric_limits<Size>::max(); }
  // Room for that carry, until the step ends.
  virtual Tensor borrow(Size rows, Size cols, Format format) {
    return tensor(rows, cols, format, Lifetime::step);
  }

  virtual Tensor from_host(Tensor x) = 0;
  // As from_host, but only to be read, and for the whole step. Equal tables are sent once.
  virtual Tensor table(Tensor x) = 0;
  // Waits for the values.
  virtual Tensor to_host(Tensor x) = 0;
  // A hint that what is queued may start, so that the device works while the host plans the rest.
  virtual void submit() {}
  // Until all that is queued has run. Throws what it has met.
  virtual void wait() {}
  // Whether a step like the open one can be queued before its ids are known, since nothing in it
  // has needed the host.
  [[nodiscard]] virtual bool can_queue_ahead() const { return false; }
  // Only if so, and between steps: as to_host, but next() may queue such a step, which is not
  // waited for and may overwrite x. It must not throw, and a fault that its kernels meet only makes
  // its draws give `not_finite`.
  virtual Tensor to_host_queuing_ahead(Tensor x, const std::function<void()>& /*next*/) {
    return to_host(x);
  }

  // ---- Primitives, in the order of their files.

  virtual void attend(const AttentionJob& job) = 0;
  virtual void compress(const CompressJob& job) = 0;

  // These two take int32 too.
  virtual void copy(Tensor from, Tensor to) = 0;
  // Row i of `to` is row rows[i] of `from`.
  virtual void gather(Tensor from, Tensor rows, Tensor to) = 0;
  // y has x's rows, or one for them all. `out` may be x, here and in swiglu.
  virtual void add(Tensor x, Tensor y, Tensor out) = 0;
  // In place.
  virtual void scale(Tensor x, float factor) = 0;
  virtual void swiglu(Tensor gate, Tensor up, float limit, Tensor out) = 0;

  virtual void embed(const StepPlan& plan, const Weight& table, const PlanTable<TokenId>& ids,
                     AddedPositions positions, Tensor out) = 0;

  // These two take the numbers of a table's rows on the host. The first is a hint that the second
  // comes later in the step.
  virtual void expect_rows(const Weight& table, std::span<const std::int32_t> rows) = 0;
  virtual void look_up(const Weight& table, std::span<const std::int32_t> rows, Tensor out) = 0;
  virtual void add_gated(const GateJob& job) = 0;

  // Gives Selection::chosen. Unless `lenient`, a score that is not finite is an error.
  virtual Tensor select(const StepPlan& plan, const Selection& indexer, Size top_k,
                        bool lenient) = 0;

  // As one job, which the profile calls `name`.
  virtual void matmul(std::span<const Product> products, std::string_view name) = 0;
  // Adds a product to what its result holds.
  virtual void add_product(const Product& product, std::string_view name) {
    const Scope scope(*this);
    const Tensor term = tensor(product.out.rows, product.out.cols);
    matmul(std::array{Product{product.weight, product.input, term}}, name);
    add(product.out, term, product.out);
  }
  virtual void matmul_heads(Tensor x, const HeadBlocks& blocks, Tensor out) = 0;
  // Only the queries' content columns, to the result's latent ones.
  virtual void absorb(Tensor queries, const HeadBlocks& key_up, Tensor out) = 0;

  virtual void mixing(const MixingJob& job) = 0;
  virtual void read_residual(Tensor residual, Tensor pre, Tensor out) = 0;
  virtual void write_residual(Tensor residual, Tensor y, const Mixing& mixing, Tensor out) = 0;

  // A hint that these experts run next, after other work, with that many routes among them.
  virtual void expect_experts(std::span<const Expert> /*experts*/, Size /*routes*/) {}
  virtual void run_experts(const ExpertsJob& job) = 0;
  // Row t of `out` is Σᵢ weights[t, i] · results[slots[t, i]].
  virtual void combine(Tensor results, Tensor slots, Tensor weights, Tensor out) = 0;

  virtual void norm(const NormJob& job) = 0;
  // Fills the table, with the angles of position index · stride for each place.
  virtual void rope_table(const Rope& rope, Size stride, const PlanTable<Place>& places,
                          const RopeTable& table) = 0;
  // x is [rows × heads, table.width()], and changes in place.
  virtual void rotate(Tensor x, const RopeTable& table) = 0;
  virtual void route(const RouteJob& job) = 0;
  virtual void sample(const SampleJob& job) = 0;
  virtual void store(const StoreJob& job, Tensor fresh) = 0;

  // ---- Composite ops. A backend that does not fuse one says so, and the op's default runs.

  virtual std::optional<SublayerInput> fused_read_and_norm(Tensor /*residual*/,
                                                           const Mixer& /*mixer*/,
                                                           const Norm& /*norm*/,
                                                           Tensor /*pending*/) {
    return std::nullopt;
  }
  virtual bool fused_norm_rope_store(const StoreJob& /*job*/, Tensor /*x*/, const Norm& /*norm*/,
                                     const RopeTable& /*table*/) {
    return false;
  }
  virtual std::optional<Tensor> fused_rms_and_rotate(Tensor /*x*/, float /*epsilon*/,
                                                     const RopeTable& /*table*/) {
    return std::nullopt;
  }
  // The job's `out` has only its shape. The result may be float16, which only products read.
  virtual std::optional<Tensor> fused_attend(const AttentionJob& /*job*/,
                                             const RopeTable& /*table*/) {
    return std::nullopt;
  }
  // The products have one input, which is yet to be normed.
  virtual bool fused_norm_matmul(const Norm& /*norm*/, std::span<const Product> /*products*/) {
    return false;
  }
  virtual std::optional<Tensor> fused_mlp(Tensor /*x*/, const Mlp& /*mlp*/, float /*limit*/) {
    return std::nullopt;
  }
  virtual std::optional<Tensor> fused_moe(const StepPlan& /*plan*/, Tensor /*x*/,
                                          const Moe& /*moe*/) {
    return std::nullopt;
  }

  // Fails for a backend that only runs models.
  virtual Backward& backward() = 0;

 private:
  friend class StepScope;

  // No tensor of an earlier step is wanted any more.
  virtual void begin_step(Size /*tokens*/) {}
  virtual void end_step() noexcept {}

  std::shared_ptr<HostContext> host_;
  Location location_;
  int open_steps_ = 0;
};

// Lasts as long as a step over that many tokens, and then frees its tensors and tables. One that
// starts inside another is part of that step.
class StepScope {
 public:
  StepScope(Backend& backend, Size tokens);
  StepScope(const StepScope&) = delete;
  StepScope& operator=(const StepScope&) = delete;
  ~StepScope() {
    if (--backend_.open_steps_ == 0) backend_.end_step();
  }

  [[nodiscard]] Backend& backend() const { return backend_; }

 private:
  static Backend& opened(Backend& backend, Size tokens);

  Backend& backend_;
  Backend::Scope tables_, tensors_;
};

}  // namespace kogia
