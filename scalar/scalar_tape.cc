// The tape, and the operators of Real, which are compiled beside it so that each is one call.
#include <spool/abstract/error.h>
#include <spool/base/message.h>
#include <spool/base/platform/intrinsics.h>
#include <spool/base/static_mutex.h>
#include <spool/scalar/real_math.h>
#include <spool/scalar/scalar_tape.h>

#include <cmath>
#include <mutex>
#include <ostream>

namespace spool {
namespace internal {
namespace {

// That of the NaN which a misuse gives. Using it again is not reported again.
constexpr uint32_t kStraySerial = 1;

constinit internal::StaticMutex tapes_mutex;
constinit ScalarTape* first_tape = nullptr;
constinit uint32_t last_tape_serial = kStraySerial;

}  // namespace

constinit thread_local ScalarTape* ScalarTape::current_ = nullptr;

ScalarTape::ScalarTape(absl::Span<const double> inputs, size_t expected_nodes)
    : outer_(current_),
      trace_{{static_cast<int>(inputs.size())}},
      size_(ScalarGraph::Input(std::ssize(inputs))),
      capacity_(std::max(size_, static_cast<ScalarId>(expected_nodes))) {
  trace_.graph.nodes.resize(capacity_);
  values_.resize(capacity_);
  trace_.graph.nodes[kScalarZero] = ScalarNode::Constant(0);
  std::fill_n(trace_.graph.nodes.begin() + ScalarGraph::Input(0), inputs.size(), ScalarNode(kScalarInput, DType::kF64));
  std::ranges::copy(inputs, values_.begin() + ScalarGraph::Input(0));
  const std::lock_guard lock(tapes_mutex);
  serial_ = last_tape_serial = std::max(last_tape_serial + 1, kStraySerial + 1);
  next_ = std::exchange(first_tape, this);
  current_ = this;
}

ScalarTape::~ScalarTape() {
  current_ = outer_;
  const std::lock_guard lock(tapes_mutex);
  ScalarTape** link = &first_tape;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
}

void ScalarTape::AddOutput(Real output) {
  if (!IsUsable(output)) Stray(output);
  trace_.graph.outputs.push_back(IdOf(output));
}

absl::Status ScalarTape::status() const {
  const char* const why = failure_;
  return why != nullptr ? absl::FailedPreconditionError(why) : absl::OkStatus();
}

void ScalarTape::Fail(const char* why) {
  const char* none = nullptr;
  failure_.compare_exchange_strong(none, why);
}

inline Real ScalarTape::Tracked(double value, ScalarId id) const {
  Real tracked = value;
  tracked.id_ = id;
  tracked.serial_ = serial_;
  return tracked;
}

Real ScalarTape::Input(int position) const {
  return Tracked(values_[ScalarGraph::Input(position)], ScalarGraph::Input(position));
}

ScalarTrace ScalarTape::TakeTrace() {
  trace_.graph.nodes.resize(size_);
  return std::move(trace_);
}

PooledVector<double> ScalarTape::TakeValues() {
  values_.resize(size_);
  return std::move(values_);
}

SPOOL_NOINLINE bool ScalarTape::Grow() {
  if (capacity_ == kMaxNodes) {
    Fail("the function has more than 67,108,864 ops and constants. Lift one step of it, and Scan over that");
    return false;
  }
  capacity_ = std::min(2 * capacity_ + 64, kMaxNodes);
  trace_.graph.nodes.resize(capacity_);
  values_.resize(capacity_);
  return true;
}

SPOOL_ALWAYS_INLINE ScalarId ScalarTape::Append(const ScalarNode& node, double value) {
  if (size_ == capacity_ && !Grow()) [[unlikely]] {
    return kScalarZero;
  }
  const ScalarId id = size_++;
  values_[id] = value;
  // Copying the node whole would have to wait until its fields had been stored.
  ScalarNode& added = trace_.graph.nodes[id];
  added.op = node.op;
  added.dtype = node.dtype;
  added.operands[0] = node.operands[0];
  added.operands[1] = node.operands[1];
  added.operands[2] = node.operands[2];
  return id;
}

SPOOL_ALWAYS_INLINE ScalarId ScalarTape::IdOf(Real x) {
  if (!x.is_constant()) return x.id_;
  return std::bit_cast<uint64_t>(x.value_) == 0 ? kScalarZero : Append(ScalarNode::Constant(x.value_), x.value_);
}

SPOOL_ALWAYS_INLINE Real ScalarTape::Record(ScalarOp op, double value, Real a, Real b, Real c) {
  if (a.is_constant() && b.is_constant() && c.is_constant()) return value;
  if (!IsUsable(a) || !IsUsable(b) || !IsUsable(c)) [[unlikely]] {
    return Stray(!IsUsable(a) ? a : !IsUsable(b) ? b : c);
  }
  ScalarTape& tape = *current_;
  return tape.Tracked(value, tape.Append({op, DType::kF64, {tape.IdOf(a), tape.IdOf(b), tape.IdOf(c)}}, value));
}

bool ScalarTape::Branch(Real x) {
  const bool holds = x.value_ != 0;
  if (!IsUsable(x)) {
    Stray(x);
    return false;
  }
  if (x.is_constant() || current_->size_ == kMaxNodes) return holds;
  current_->trace_.guards.push_back(x.id_);
  current_->trace_.outcomes.push_back(holds ? '1' : '0');
  return holds;
}

void ScalarTape::Refuse(Real x, const char* why) {
  if (IsUsable(x)) return current_->Fail(why);
  Stray(x);
}

Real ScalarTape::Stray(Real x) {
  static constexpr char kElsewhere[] =
      "a Real was used on another thread, or inside another lifted call, where its own call cannot see that";
  static constexpr char kEscaped[] =
      "a Real was used after its lifted call had returned. Return it from the function instead of keeping it";
  bool is_live = false;
  {
    const std::lock_guard lock(tapes_mutex);
    for (ScalarTape* tape = first_tape; tape != nullptr; tape = tape->next_) {
      if (tape->serial_ != x.serial_) continue;
      tape->Fail(kElsewhere);
      is_live = true;
    }
  }
  if (current_ != nullptr) {
    current_->Fail(is_live ? kElsewhere : kEscaped);
  } else if (!is_live && x.serial_ != kStraySerial) {
    // Nothing asks this tensor for its status, so it writes the error to stderr.
    ErrorTensor(Prefixed("Lift", absl::FailedPreconditionError(kEscaped)));
  }
  Real stray = NAN;
  stray.serial_ = kStraySerial;
  return stray;
}

Real ApplyToReals(int op, Real a, Real b, Real c) {
  const auto id = static_cast<ScalarOp>(op);
  const double value = EvaluateScalar(id, ScalarTape::ValueOf(a), ScalarTape::ValueOf(b), ScalarTape::ValueOf(c));
  if (op == ops::kWhereId && a.is_constant()) return ScalarTape::ValueOf(a) != 0 ? b : c;
  return ScalarTape::Record(id, value, a, b, c);
}

}  // namespace internal

namespace scalar {

using internal::ScalarTape;

Real operator+(Real a, Real b) {
  if (a.is_constant() && b.is_constant()) return a.value_ + b.value_;
  if (ScalarTape::Vanishes(b, 0, a)) return a;
  if (ScalarTape::Vanishes(a, 0, b)) return b;
  return ScalarTape::Record(ops::kAddId, a.value_ + b.value_, a, b);
}

Real operator-(Real a, Real b) {
  if (a.is_constant() && b.is_constant()) return a.value_ - b.value_;
  if (ScalarTape::Vanishes(b, 0, a)) return a;
  if (ScalarTape::Vanishes(a, 0, b)) return -b;
  return ScalarTape::Record(ops::kSubId, a.value_ - b.value_, a, b);
}

Real operator*(Real a, Real b) {
  if (a.is_constant() && b.is_constant()) return a.value_ * b.value_;
  if (ScalarTape::Vanishes(b, 1, a) || ScalarTape::Vanishes(a, 0, b)) return a;
  if (ScalarTape::Vanishes(a, 1, b) || ScalarTape::Vanishes(b, 0, a)) return b;
  return ScalarTape::Record(ops::kMulId, a.value_ * b.value_, a, b);
}

Real operator/(Real a, Real b) {
  if (ScalarTape::Vanishes(b, 1, a) || (!b.is_constant() && ScalarTape::Vanishes(a, 0, b))) return a;
  return ScalarTape::Record(ops::kDivId, a.value_ / b.value_, a, b);
}

Real operator-(Real x) { return ScalarTape::Record(ops::kNegId, -x.value_, x); }

bool operator<(Real a, Real b) { return ScalarTape::Branch(Less(a, b)); }
bool operator<=(Real a, Real b) { return ScalarTape::Branch(LessEqual(a, b)); }
bool operator==(Real a, Real b) { return ScalarTape::Branch(Equal(a, b)); }

Real::operator bool() const { return ScalarTape::Branch(*this); }

// Which comparison comes next must follow from the answers so far, so this is a search and not one test of equality.
int64_t Real::Truncated() const {
  const bool negative = *this <= -1;
  const Real size = negative ? -*this : *this;
  int64_t low = 0;
  int64_t high = 1;
  for (; high < int64_t{1} << 62 && size >= high; high *= 2) low = high;
  while (high - low > 1) {
    const int64_t middle = low + (high - low) / 2;
    (size >= middle ? low : high) = middle;
  }
  return negative ? -low : low;
}

double Real::ValueOfConstant() const {
  if (is_constant()) return value_;
  ScalarTape::Refuse(*this, "a Real that depends on the arguments was cast to a plain number, which has no derivative");
  return NAN;
}

std::ostream& operator<<(std::ostream& out, Real x) { return out << x.value_; }

}  // namespace scalar
}  // namespace spool
