// The file is a series of records: a length, its checksum, a protocol buffer of the type tensorflow.Event, and its
// checksum.
#include <spool/base/message.h>
#include <spool/io/file_systems/file.h>
#include <spool/io/metrics_log.h>
#include <spool/io/path.h>

#include <bit>
#include <chrono>
#include <mutex>
#include <protozero/pbf_writer.hpp>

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

double SecondsSince1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// The fields of an Event that every record has.
std::string StartEvent(int64_t step) {
  std::string event;
  protozero::pbf_writer fields(event);
  fields.add_double(/*wall_time*/ 1, SecondsSince1970());
  fields.add_int64(/*step*/ 2, step);
  return event;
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
  std::string event = StartEvent(0);
  protozero::pbf_writer(event).add_string(/*file_version*/ 3, "brain.Event:2");
  SPOOL_RETURN_IF_ERROR(log.AddEvent(event));
  return log;
}

const std::string& MetricsLog::path() const { return file_->path; }

absl::Status MetricsLog::Add(std::string_view tag, int64_t step, double value) const {
  if (!internal::IsUtf8(tag))
    return internal::ReportAbout("MetricsLog", path(),
                                 internal::Invalid("the tag ", internal::Quoted(tag), " is not UTF-8"));
  std::string event = StartEvent(step);
  {
    protozero::pbf_writer fields(event);
    protozero::pbf_writer summary(fields, 5);
    protozero::pbf_writer entry(summary, 1);
    entry.add_string(/*tag*/ 1, tag.data(), tag.size());
    entry.add_float(/*simple_value*/ 2, static_cast<float>(value));
  }
  return AddEvent(event);
}

absl::Status MetricsLog::AddEvent(const std::string& event) const {
  const std::string length = LittleEndian(event.size(), 8);
  const std::string record = length + MaskedChecksum(length) + event + MaskedChecksum(event);
  std::unique_lock lock(file_->mutex);
  absl::Status written = file_->writer->Append(record);
  if (written.ok()) written = file_->writer->Flush();
  lock.unlock();
  return internal::ReportAbout("MetricsLog", path(), written);
}

}  // namespace spool
