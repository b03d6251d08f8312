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
constexpr std::string_view kDataDescriptor = "PK\7\10";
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

class MemberReader {
 public:
  MemberReader(SharedFile file, ZipMember member) : file_(std::move(file)), member_(std::move(member)) {}
  MemberReader(const MemberReader&) = delete;
  MemberReader& operator=(const MemberReader&) = delete;
  ~MemberReader() { inflateEnd(&stream_); }

  absl::Status Start() {
    return !member_.deflated || inflateInit2(&stream_, -MAX_WBITS) == Z_OK ? absl::OkStatus() : SystemError(ENOMEM);
  }

  absl::Status Read(absl::Span<char> next) {
    if (std::ssize(next) > member_.size - given_) return CutOff(member_.size, given_ + std::ssize(next));
    SPOOL_RETURN_IF_ERROR(member_.deflated ? Inflate(next) : file_->ReadInto(member_.start + given_, next));
    given_ += std::ssize(next);
    checksum_ = Crc32(checksum_, {next.data(), next.size()});
    return given_ == member_.size && checksum_ != member_.checksum ? DamagedZip("a member does not match its checksum")
                                                                   : absl::OkStatus();
  }

 private:
  absl::Status Inflate(absl::Span<char> room) {
    while (!room.empty()) {
      if (stream_.avail_in == 0) {
        input_.resize(std::min(kZipChunk, member_.stored_size - taken_));
        SPOOL_RETURN_IF_ERROR(file_->ReadInto(member_.start + taken_, absl::MakeSpan(input_)));
        taken_ += std::ssize(input_);
        stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
        stream_.avail_in = static_cast<uInt>(input_.size());
      }
      const auto offered = static_cast<uInt>(std::min<int64_t>(kZipChunk, std::ssize(room)));
      stream_.next_out = reinterpret_cast<Bytef*>(room.data());
      stream_.avail_out = offered;
      const int result = inflate(&stream_, Z_NO_FLUSH);
      room.remove_prefix(offered - stream_.avail_out);
      if (result != Z_OK && !room.empty()) return DamagedZip("a member does not inflate to its size");
    }
    return absl::OkStatus();
  }

  SharedFile file_;
  ZipMember member_;
  z_stream stream_ = {};
  std::string input_;
  // How many bytes of the file, and of the contents, are done.
  int64_t taken_ = 0;
  int64_t given_ = 0;
  uint32_t checksum_ = 0;
};

absl::Status Deflate(ZipWriter::Contents write, ByteSink sink) {
  z_stream stream = {};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY) != Z_OK)
    return SystemError(ENOMEM);
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, deflateEnd);
  std::string packed(kZipChunk, '\0');
  const auto pack = [&](std::string_view bytes, int flush) {
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));  // zlib only reads it.
    stream.avail_in = static_cast<uInt>(bytes.size());
    for (stream.avail_out = 0; stream.avail_out == 0;) {
      stream.next_out = reinterpret_cast<Bytef*>(packed.data());
      stream.avail_out = kZipChunk;
      deflate(&stream, flush);
      SPOOL_RETURN_IF_ERROR(sink({packed.data(), packed.size() - stream.avail_out}));
    }
    return absl::OkStatus();
  };
  SPOOL_RETURN_IF_ERROR(write([&](std::string_view bytes) {
    for (size_t done = 0; done < bytes.size(); done += kZipChunk)
      SPOOL_RETURN_IF_ERROR(pack(bytes.substr(done, kZipChunk), Z_NO_FLUSH));
    return absl::OkStatus();
  }));
  return pack({}, Z_FINISH);
}

}  // namespace

absl::StatusOr<ByteReader> ZipMember::Open(SharedFile file, int64_t offset) const {
  const auto reader = std::make_shared<MemberReader>(std::move(file), *this);
  SPOOL_RETURN_IF_ERROR(reader->Start());
  std::string skipped(offset, '\0');
  SPOOL_RETURN_IF_ERROR(reader->Read(absl::MakeSpan(skipped)));
  return [reader](absl::Span<char> next) { return reader->Read(next); };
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
    if (member.size / kMaxDeflateRatio > member.stored_size) return DamagedZip("a member does not inflate to its size");
    used = member.start + member.stored_size;
  }
  return members;
}

absl::Status ZipWriter::Add(const std::string& name, int64_t size, Contents write) {
  constexpr int kZip64Version = 45;
  constexpr int kUtf8Flag = 0x800;
  // The checksum and the sizes follow the data.
  constexpr int kDescriptorFlag = 8;
  // Midnight on 1 January 1980, so that equal contents give equal files.
  constexpr int kTime = 0x21 << 16;
  if (name.size() > 0xFFFF || name.find('\0') != std::string::npos)
    return Invalid("a zip archive cannot have the name ", Quoted(name));
  if (deflate_) SPOOL_RETURN_IF_ERROR(CheckInflatedSize(size));
  uint32_t checksum = 0;
  SPOOL_RETURN_IF_ERROR(write([&](std::string_view bytes) {
    checksum = Crc32(checksum, bytes);
    return absl::OkStatus();
  }));

  const auto append = [&](std::string_view bytes) {
    written_ += std::ssize(bytes);
    return file_.Append(bytes);
  };
  const auto shared = [&](uint32_t crc) {
    return LittleEndian(kZip64Version, 2) + LittleEndian(kUtf8Flag | (deflate_ ? kDescriptorFlag : 0), 2) +
           LittleEndian(deflate_ ? Z_DEFLATED : 0, 2) + LittleEndian(kTime, 4) + LittleEndian(crc, 4) +
           LittleEndian(kElsewhere, 4) + LittleEndian(kElsewhere, 4) + LittleEndian(name.size(), 2);
  };
  const int64_t start = written_;
  const std::string known_size = LittleEndian(deflate_ ? 0 : size, 8);
  SPOOL_RETURN_IF_ERROR(append(Text(kLocalHeader, shared(deflate_ ? 0 : checksum), LittleEndian(20, 2), name,
                                    LittleEndian(1, 2), LittleEndian(16, 2), known_size, known_size)));
  const int64_t data = written_;
  SPOOL_RETURN_IF_ERROR(deflate_ ? Deflate(write, append) : write(append));
  const std::string stored_size = LittleEndian(written_ - data, 8);
  if (deflate_)
    SPOOL_RETURN_IF_ERROR(append(Text(kDataDescriptor, LittleEndian(checksum, 4), stored_size, LittleEndian(size, 8))));
  directory_ += Text(kDirectoryEntry, LittleEndian(kZip64Version, 2), shared(checksum), LittleEndian(28, 2),
                     std::string(10, '\0'), LittleEndian(kElsewhere, 4), name, LittleEndian(1, 2), LittleEndian(24, 2),
                     LittleEndian(size, 8), stored_size, LittleEndian(start, 8));
  ++members_;
  return absl::OkStatus();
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
