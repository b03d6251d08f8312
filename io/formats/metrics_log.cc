// The file is a series of records: a length, its checksum, a protocol buffer of the type tensorflow.Event, and its
// checksum.
#include <spool/base/message.h>
#include <spool/io/file_systems/file.h>
#include <spool/io/metrics_log.h>
#include <spool/io/path.h>

#include <bit>
#include <chrono>
#include <mutex>

namespace spool {
namespace {

using internal::LittleEndian;
using internal::Text;

// CRC-32C, rotated and offset as the format asks.
std::string MaskedChecksum(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc % 2 == 1 ? 0x82F63B78 : 0);
  }
  return LittleEndian(std::rotr(~crc, 15) + 0xA282EAD8, 4);
}

std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes.push_back(static_cast<char>(value | 0x80));
  return bytes + static_cast<char>(value);
}

enum class Wire : uint8_t { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };

std::string ProtoField(int number, Wire wire, std::string_view bytes) {
  return Text(Varint(number << 3 | static_cast<int>(wire)), wire == Wire::kSized ? Varint(bytes.size()) : "", bytes);
}

double SecondsSince1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

struct MetricsLog::File {
  std::string path;
  std::mutex mutex;
  std::unique_ptr<WritableFile> writer;
};

absl::StatusOr<MetricsLog> MetricsLog::Open(const std::string& folder) {
  const auto report = [&](const absl::Status& status) { return internal::ReportAbout("MetricsLog", folder, status); };
  const absl::StatusOr<FileSystem*> files = FindFileSystem(folder);
  SPOOL_RETURN_IF_ERROR(report(files.ok() ? (*files)->MakeDirectory(folder) : files.status()));
  const auto file = std::make_shared<File>();
  for (int attempt = 0; file->writer == nullptr; ++attempt) {
    file->path = JoinPath(folder, Text("events.out.tfevents.", static_cast<int64_t>(SecondsSince1970()), ".", attempt));
    absl::StatusOr<std::unique_ptr<WritableFile>> created = (*files)->Create(file->path);
    if (absl::IsAlreadyExists(created.status())) continue;
    SPOOL_RETURN_IF_ERROR(report(created.status()));
    file->writer = *std::move(created);
  }
  MetricsLog log(file);
  SPOOL_RETURN_IF_ERROR(log.AddEvent(0, ProtoField(3, Wire::kSized, "brain.Event:2")));
  return log;
}

const std::string& MetricsLog::path() const { return file_->path; }

absl::Status MetricsLog::Add(std::string_view tag, int64_t step, double value) const {
  if (!internal::IsUtf8(tag))
    return internal::ReportAbout("MetricsLog", path(),
                                 internal::Invalid("the tag ", internal::Quoted(tag), " is not UTF-8"));
  const std::string number = LittleEndian(std::bit_cast<uint32_t>(static_cast<float>(value)), 4);
  const std::string entry = ProtoField(1, Wire::kSized, tag) + ProtoField(2, Wire::kFixed32, number);
  return AddEvent(step, ProtoField(5, Wire::kSized, ProtoField(1, Wire::kSized, entry)));
}

absl::Status MetricsLog::AddEvent(int64_t step, std::string_view payload) const {
  const std::string event =
      Text(ProtoField(1, Wire::kFixed64, LittleEndian(std::bit_cast<uint64_t>(SecondsSince1970()), 8)),
           ProtoField(2, Wire::kVarint, Varint(step)), payload);
  const std::string length = LittleEndian(event.size(), 8);
  const std::string record = length + MaskedChecksum(length) + event + MaskedChecksum(event);
  std::unique_lock lock(file_->mutex);
  absl::Status written = file_->writer->Append(record);
  if (written.ok()) written = file_->writer->Flush();
  lock.unlock();
  return internal::ReportAbout("MetricsLog", path(), written);
}

}  // namespace spool
