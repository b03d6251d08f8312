// The records are those of PKWARE's APPNOTE.TXT, section 4.3.
#include <spool/base/message.h>
#include <spool/io/formats/zip.h>

#include <zlib.h>

#include <algorithm>
#include <memory>

namespace spool::internal {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";
// A field with this value has its real one in the zip64 record.
constexpr int64_t kElsewhere = 0xFFFFFFFF;
constexpr int64_t kZipChunk = 1 << 16;

absl::Status DamagedZip(const char* what) {
  return absl::DataLossError(Text("the zip archive is damaged: ", what, "; download or copy it again"));
}

absl::Status CheckDirectorySize(uint64_t bytes) { return CheckSize("its directory", bytes, kMaxHeaderBytes); }
absl::Status CheckInflatedSize(uint64_t bytes) { return CheckSize("a compressed array", bytes, kMaxInflatedBytes); }

// 0 past the end of the record.
int64_t Field(std::string_view record, size_t offset, size_t bytes) {
  return offset <= record.size() ? static_cast<int64_t>(LittleEndian(record.substr(offset, bytes))) : 0;
}

uint32_t Crc32(uint32_t so_far, std::string_view bytes) {
  return static_cast<uint32_t>(crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

absl::StatusOr<std::string> ReadDirectory(const InputFile& file) {
  // The last record ends in a comment.
  const int64_t reach = std::min<int64_t>(file.size(), 20 + 22 + 0xFFFF);
  const absl::StatusOr<std::string> tail = file.Read(file.size() - reach, reach);
  SPOOL_RETURN_IF_ERROR(tail.status());
  const size_t end = reach >= 22 ? tail->rfind(kEnd, reach - 22) : std::string::npos;
  if (end == std::string::npos)
    return absl::DataLossError("the file is cut off: its zip archive has no end; download or copy it again");
  const auto read = [&](int64_t offset, int64_t size) -> absl::StatusOr<std::string> {
    SPOOL_RETURN_IF_ERROR(CheckDirectorySize(size));
    return file.Read(offset, size);
  };
  if (end < 20 || tail->compare(end - 20, 4, kEnd64Locator) != 0)
    return read(Field(*tail, end + 16, 4), Field(*tail, end + 12, 4));
  const absl::StatusOr<std::string> record = file.Read(Field(*tail, end - 12, 8), 56);
  SPOOL_RETURN_IF_ERROR(record.status());
  if (!record->starts_with(kEnd64)) return DamagedZip("its zip64 record is missing");
  return read(Field(*record, 48, 8), Field(*record, 40, 8));
}

void ReadZip64Fields(std::string_view extra, ZipMember& member) {
  while (extra.size() >= 4 && Field(extra, 0, 2) != 1)
    extra.remove_prefix(std::min<size_t>(4 + Field(extra, 2, 2), extra.size()));
  size_t next = 4;
  for (int64_t* field : {&member.size, &member.stored_size, &member.start}) {
    if (*field != kElsewhere) continue;
    *field = Field(extra, next, 8);
    next += 8;
  }
}

absl::Status Inflate(const InputFile& file, const ZipMember& member, int64_t count, std::string& contents) {
  z_stream stream = {};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) return SystemError(ENOMEM);
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, inflateEnd);
  absl::StatusOr<std::string> input;
  for (int64_t taken = 0; std::ssize(contents) < count;) {
    if (stream.avail_in == 0) {
      input = file.Read(member.start + taken, std::min(kZipChunk, member.stored_size - taken));
      SPOOL_RETURN_IF_ERROR(input.status());
      taken += std::ssize(*input);
      stream.next_in = reinterpret_cast<Bytef*>(input->data());
      stream.avail_in = static_cast<uInt>(input->size());
    }
    const size_t done = contents.size();
    stream.avail_out = static_cast<uInt>(std::min(kZipChunk, count - std::ssize(contents)));
    contents.resize(done + stream.avail_out);
    stream.next_out = reinterpret_cast<Bytef*>(&contents[done]);
    const int result = inflate(&stream, Z_NO_FLUSH);
    contents.erase(contents.size() - stream.avail_out);
    if (result != Z_OK && std::ssize(contents) < count) return DamagedZip("a member does not inflate to its size");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> Deflate(std::string_view contents) {
  z_stream stream = {};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY) != Z_OK)
    return SystemError(ENOMEM);
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, deflateEnd);
  std::string packed;
  for (int result = Z_OK; result != Z_STREAM_END;) {
    if (stream.avail_in == 0) {
      stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(contents.data()));  // zlib only reads it.
      stream.avail_in = static_cast<uInt>(std::min<size_t>(contents.size(), kZipChunk));
      contents.remove_prefix(stream.avail_in);
    }
    packed.resize(stream.total_out + kZipChunk);
    stream.next_out = reinterpret_cast<Bytef*>(&packed[stream.total_out]);
    stream.avail_out = kZipChunk;
    result = deflate(&stream, contents.empty() ? Z_FINISH : Z_NO_FLUSH);
  }
  packed.resize(stream.total_out);
  return packed;
}

}  // namespace

absl::StatusOr<std::string> ZipMember::Read(const InputFile& file, int64_t offset, int64_t count) const {
  if (count > size - offset) return CutOff(size, offset + count);
  absl::StatusOr<std::string> contents = deflated ? std::string() : file.Read(start, offset + count);
  if (deflated) SPOOL_RETURN_IF_ERROR(Inflate(file, *this, offset + count, *contents));
  SPOOL_RETURN_IF_ERROR(contents.status());
  if (offset + count == size && Crc32(0, *contents) != checksum)
    return DamagedZip("a member does not match its checksum");
  contents->erase(0, offset);
  return contents;
}

absl::StatusOr<std::vector<ZipMember>> ListZip(const InputFile& file) {
  const absl::StatusOr<std::string> directory = ReadDirectory(file);
  SPOOL_RETURN_IF_ERROR(directory.status());
  std::vector<ZipMember> members;
  for (std::string_view entry = *directory; !entry.empty();) {
    const auto name_end = static_cast<size_t>(46 + Field(entry, 28, 2));
    const size_t extra_end = name_end + Field(entry, 30, 2);
    const size_t end = extra_end + Field(entry, 32, 2);
    if (!entry.starts_with(kDirectoryEntry) || end > entry.size()) return DamagedZip("its directory is not whole");
    const int64_t method = Field(entry, 10, 2);
    if ((Field(entry, 8, 2) & 1) != 0 || (method != 0 && method != Z_DEFLATED)) {
      return absl::UnimplementedError(
          "the zip archive is encrypted, or compressed in a way that NumPy does not use; save it again with "
          "numpy.savez");
    }
    ZipMember& member = members.emplace_back(ZipMember{.name = std::string(entry.substr(46, name_end - 46)),
                                                       .deflated = method == Z_DEFLATED,
                                                       .checksum = static_cast<uint32_t>(Field(entry, 16, 4)),
                                                       .size = Field(entry, 24, 4),
                                                       .stored_size = Field(entry, 20, 4),
                                                       .start = Field(entry, 42, 4)});
    ReadZip64Fields(entry.substr(name_end, extra_end - name_end), member);
    entry.remove_prefix(end);
  }

  std::ranges::sort(members, {}, &ZipMember::start);
  int64_t used = 0;
  for (ZipMember& member : members) {
    const absl::StatusOr<std::string> header = file.Read(member.start, 30);
    SPOOL_RETURN_IF_ERROR(header.status());
    if (member.start < used) return DamagedZip("the offsets of two members overlap");
    member.start += 30 + Field(*header, 26, 2) + Field(*header, 28, 2);
    if (!header->starts_with(kLocalHeader) || member.size < 0 || member.stored_size < 0 ||
        member.stored_size > file.size() - member.start || (!member.deflated && member.size != member.stored_size)) {
      return DamagedZip("a member is not where the directory says");
    }
    if (member.deflated) SPOOL_RETURN_IF_ERROR(CheckInflatedSize(member.size));
    used = member.start + member.stored_size;
  }
  return members;
}

absl::Status ZipWriter::Add(const std::string& name, std::string_view contents) {
  constexpr int kZip64Version = 45;
  constexpr int kUtf8Flag = 0x800;
  // Midnight on 1 January 1980, so that equal contents give equal files.
  constexpr int kTime = 0x21 << 16;
  if (name.size() > 0xFFFF || name.find('\0') != std::string::npos)
    return Invalid("a zip archive cannot have the name ", Quoted(name));
  if (deflate_) SPOOL_RETURN_IF_ERROR(CheckInflatedSize(contents.size()));
  const absl::StatusOr<std::string> packed = deflate_ ? Deflate(contents) : std::string();
  SPOOL_RETURN_IF_ERROR(packed.status());
  const std::string_view stored = deflate_ ? *packed : contents;

  const std::string shared = LittleEndian(kZip64Version, 2) + LittleEndian(kUtf8Flag, 2) +
                             LittleEndian(deflate_ ? Z_DEFLATED : 0, 2) + LittleEndian(kTime, 4) +
                             LittleEndian(Crc32(0, contents), 4) + LittleEndian(kElsewhere, 4) +
                             LittleEndian(kElsewhere, 4) + LittleEndian(name.size(), 2);
  const std::string sizes = LittleEndian(contents.size(), 8) + LittleEndian(stored.size(), 8);
  const std::string header =
      Text(kLocalHeader, shared, LittleEndian(20, 2), name, LittleEndian(1, 2), LittleEndian(16, 2), sizes);
  directory_ += Text(kDirectoryEntry, LittleEndian(kZip64Version, 2), shared, LittleEndian(28, 2),
                     std::string(10, '\0'), LittleEndian(kElsewhere, 4), name, LittleEndian(1, 2), LittleEndian(24, 2),
                     sizes, LittleEndian(written_, 8));
  written_ += std::ssize(header) + std::ssize(stored);
  ++members_;
  SPOOL_RETURN_IF_ERROR(file_.Append(header));
  return file_.Append(stored);
}

absl::Status ZipWriter::Finish() {
  // NumPy knows an empty archive only by a plain last record.
  if (members_ == 0) return file_.Append(Text(kEnd, std::string(18, '\0')));
  SPOOL_RETURN_IF_ERROR(CheckDirectorySize(directory_.size()));
  const std::string count = LittleEndian(members_, 8);
  return file_.Append(Text(directory_,  //
                           kEnd64, LittleEndian(44, 8), LittleEndian(45, 2), LittleEndian(45, 2), LittleEndian(0, 8),
                           count, count, LittleEndian(directory_.size(), 8), LittleEndian(written_, 8),  //
                           kEnd64Locator, LittleEndian(0, 4), LittleEndian(written_ + directory_.size(), 8),
                           LittleEndian(1, 4),  //
                           kEnd, LittleEndian(0, 4), std::string(12, '\xFF'), LittleEndian(0, 2)));
}

}  // namespace spool::internal
