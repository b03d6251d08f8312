#include "tests/io/conformance.h"
#include "tests/plugin/parts.h"

namespace spool {
namespace {

FileSystem& Memory() { return *FindFileSystem("mem://").value(); }
WritableFile& Writer(void* handle) { return *static_cast<WritableFile*>(handle); }

void Describe(const FileInfo& known, SpoolFileInfo* info) {
  info->size = known.size;
  info->is_directory = known.is_directory ? 1 : 0;
  known.version.copy(info->version, known.version.size());
}

}  // namespace

SpoolFileSystem RelayFileSystem(const char* scheme) {
  auto files = internal::Blank<SpoolFileSystem>();
  files.scheme = scheme;
  files.cached = 1;
  files.stat = [](void*, const char* path, SpoolFileInfo* info, SpoolError* error) {
    const auto found = Memory().Stat(path);
    if (found.ok()) Describe(*found, info);
    return Refuse(error, found.status());
  };
  files.open = [](void*, const char* path, void** reader, SpoolFileInfo* info, SpoolError* error) {
    auto file = Memory().Open(path);
    if (file.ok()) Describe((*file)->info(), info), *reader = file->release();
    return Refuse(error, file.status());
  };
  files.read = [](void* reader, int64_t offset, char* bytes, int64_t count, SpoolError* error) {
    return Refuse(error, static_cast<RandomAccessFile*>(reader)->Read(offset, absl::MakeSpan(bytes, count)));
  };
  files.close_reader = [](void* reader) { delete static_cast<RandomAccessFile*>(reader); };
  files.list = [](void*, const char* path, void (*add)(void*, const char*), void* list, SpoolError* error) {
    const auto names = Memory().List(path);
    for (size_t i = names.ok() ? names->size() : 0; i-- > 0;) add(list, (*names)[i].c_str());
    return Refuse(error, names.status());
  };
  files.make_directory = [](void*, const char* path, SpoolError* e) { return Refuse(e, Memory().MakeDirectory(path)); };
  files.create = [](void*, const char* path, void** writer, SpoolError* error) {
    auto file = Memory().Create(path);
    if (file.ok()) *writer = file->release();
    return Refuse(error, file.status());
  };
  files.append = [](void* writer, const char* bytes, int64_t count, SpoolError* error) {
    return Refuse(error, Writer(writer).Append(std::string_view(bytes, count)));
  };
  files.flush = [](void* writer, SpoolError* error) { return Refuse(error, Writer(writer).Flush()); };
  files.sync = [](void* writer, SpoolError* error) { return Refuse(error, Writer(writer).Sync()); };
  files.close_writer = [](void* writer) { delete &Writer(writer); };
  files.rename = [](void*, const char* from, const char* to, SpoolError* e) {
    return Refuse(e, Memory().Rename(from, to));
  };
  files.remove = [](void*, const char* path, SpoolError* error) { return Refuse(error, Memory().Delete(path)); };
  return files;
}

namespace {

Place Relayed() {
  static const Plugin plugin = PluginParts{.file_systems = {RelayFileSystem("relay")}}.Add().value();
  return PlaceBelow(plugin.schemes().at(0) + "://");
}

INSTANTIATE_TEST_SUITE_P(Plugin, ReadingConformanceTest, testing::Values(Relayed));
INSTANTIATE_TEST_SUITE_P(Plugin, WritingConformanceTest, testing::Values(Relayed));

TEST(PluginFileSystemTest, OneWhoseStructEndsAfterReadingCannotWrite) {
  SpoolFileSystem files = RelayFileSystem("short");
  files.struct_size = offsetof(SpoolFileSystem, list);
  ASSERT_TRUE(Succeeds(PluginParts{.file_systems = {files}}.Add().status()));
  ASSERT_TRUE(Succeeds(WriteFile("mem://short", "text")));
  EXPECT_EQ(ReadFile("short://short").value(), "text");
  EXPECT_TRUE(FailsWith(WriteFile("short://short", ""), "this file system cannot write files"));
  EXPECT_TRUE(absl::IsUnimplemented(FindFileSystem("short://").value()->List("short://").status()));
}

}  // namespace
}  // namespace spool
