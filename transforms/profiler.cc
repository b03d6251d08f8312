#include <spool/abstract/error.h>
#include <spool/base/message.h>
#include <spool/base/quoting.h>
#include <spool/io/file_systems/file.h>
#include <spool/io/formats/json_string.h>
#include <spool/transforms/profiler.h>

#include <absl/strings/str_format.h>

#include <algorithm>
#include <map>
#include <ostream>

namespace spool {
namespace {

using Clock = std::chrono::steady_clock;

double Microseconds(std::chrono::nanoseconds time) { return std::chrono::duration<double, std::micro>(time).count(); }

int ThreadNumber() {
  static std::atomic<int> count = 0;
  thread_local const int number = count++;
  return number;
}

}  // namespace

class ProfilingContext::Operation final : public DecoratorOperation {
 public:
  static constexpr Kind kKind{"ProfilingOperation", &DecoratorOperation::kKind};

  explicit Operation(ProfilingContext* context) : DecoratorOperation(kKind, context) {}

  absl::Status Execute(absl::Span<Tensor> outputs) override {
    // The ops in a region have events of their own. Traced again, those of a Checkpoint would take no time.
    if (def().regions != nullptr) return def().op_class == OpClass::kFused ? Decompose(outputs) : HandToParent(outputs);
    std::string inputs;
    for (int i = 0; i < num_inputs(); ++i) inputs += internal::Text(i > 0 ? ", " : "", input(i));
    const Clock::time_point start = Clock::now();
    SPOOL_RETURN_IF_ERROR(HandToParent(outputs));
    const Clock::time_point end = Clock::now();

    int64_t bytes = 0;
    if (def().view == nullptr && !def().uses_variables()) {
      for (const Tensor& output : outputs) bytes += output.size() * SizeOf(output.dtype());
    }
    auto& profile = *cast<ProfilingContext>(&context());
    const std::lock_guard lock(profile.mutex_);
    profile.events_.push_back({def().name, ToString(Origin{origin().function, origin().derivative}), inputs,
                               start - profile.created_, end - start, bytes, ThreadNumber()});
    return absl::OkStatus();
  }
};

OperationPtr ProfilingContext::CreateOperation() { return OperationPtr(new Operation(this)); }

std::vector<ProfileEvent> ProfilingContext::events() const {
  const std::lock_guard lock(mutex_);
  return events_;
}

void ProfilingContext::Clear() {
  const std::lock_guard lock(mutex_);
  events_.clear();
}

absl::Status ProfilingContext::WriteChromeTrace(const std::string& path) const {
  using internal::JsonString;
  std::string list;
  for (const ProfileEvent& event : events()) {
    absl::StrAppendFormat(&list, R"(%s{"name":%s,"cat":%s,"ph":"X","ts":%.3f,"dur":%.3f,"pid":0,"tid":%d,)",
                          list.empty() ? "" : ",", JsonString(event.op), JsonString(event.origin),
                          Microseconds(event.start), Microseconds(event.duration), event.thread);
    absl::StrAppendFormat(&list, R"("args":{"inputs":%s,"bytes":%d}})", JsonString(event.inputs), event.bytes);
  }
  const absl::Status written = internal::ReplaceFile(path, R"({"traceEvents":[)" + list + "]}");
  return internal::ReportAbout("WriteChromeTrace", path, written);
}

std::string ToString(const ProfilingContext& profile) {
  struct Total {
    int64_t calls = 0;
    double microseconds = 0;
    int64_t bytes = 0;
  };
  std::map<std::string, Total> by_op;
  Total all;
  for (const ProfileEvent& event : profile.events()) {
    for (Total* total : {&by_op[event.op], &all}) {
      ++total->calls;
      total->microseconds += Microseconds(event.duration);
      total->bytes += event.bytes;
    }
  }
  std::vector<std::pair<std::string, Total>> rows(by_op.begin(), by_op.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second.microseconds; });
  rows.emplace_back("total", all);

  std::string text = absl::StrFormat("%-20s %8s %12s %7s %14s\n", "op", "calls", "time (us)", "share", "bytes");
  for (const auto& [op, total] : rows) {
    const double share = all.microseconds > 0 ? 100 * total.microseconds / all.microseconds : 0;
    absl::StrAppendFormat(&text, "%-20s %8d %12.1f %6.1f%% %14d\n", internal::Printable(op), total.calls,
                          total.microseconds, share, total.bytes);
  }
  return text;
}

std::ostream& operator<<(std::ostream& out, const ProfilingContext& profile) { return out << ToString(profile); }

}  // namespace spool
