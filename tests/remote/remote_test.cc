#include <spool/plugin/remote.h>
#include <spool/plugin/remote/transfer.h>

#include <cstdlib>
#include <filesystem>

#include "tests/io/conformance.h"
#include "tests/remote/server.h"

namespace spool {
namespace {

using std::chrono::milliseconds;

Place OnTestServer(bool as_bucket) {
  const auto server = std::make_shared<TestServer>();
  return {MakeRemoteFileSystem({.gcs_endpoint = server->url()}), as_bucket ? "gs://folder" : server->url() + "/folder",
          [server](const std::string& name, const std::string& contents) { server->Put("/folder/" + name, contents); }};
}

INSTANTIATE_TEST_SUITE_P(TestServer, ReadingConformanceTest,
                         testing::Values([] { return OnTestServer(false); }, [] { return OnTestServer(true); }));

class RemoteTest : public testing::Test {
 protected:
  RemoteTest() { server.Put("/file", contents); }

  // Reads the file in two halves, so that there are three requests if all goes well.
  absl::Status ReadWith(const TestServer::Fault& fault, const std::string& path = "") {
    server.SetFault(fault);
    const auto file = MakeRemoteFileSystem(options)->Open(path.empty() ? server.url() + "/file" : path);
    if (!file.ok()) return file.status();
    EXPECT_EQ((*file)->size(), 4000);
    for (const int64_t offset : {0, 2000}) {
      const absl::StatusOr<std::string> half = ReadRange(**file, offset, 2000);
      if (!half.ok()) return half.status();
      EXPECT_TRUE(*half == contents.substr(offset, 2000));
    }
    return absl::OkStatus();
  }

  static TestServer::Fault Always(const HttpReply& given) {
    return [=](int, const HttpRequest&, HttpReply& reply) { reply = given; };
  }
  static TestServer::Fault Once(int when, const HttpReply& given) {
    return [=](int index, const HttpRequest&, HttpReply& reply) { reply = index == when ? given : reply; };
  }

  const std::string contents = SampleBytes(4000);
  TestServer server;
  RemoteOptions options = {.token = [](const std::string&) { return "secret\n"; },
                           .gcs_endpoint = server.url(),
                           .attempts = 3,
                           .first_wait = milliseconds(1),
                           .cache = {.block_bytes = 1000}};
};

TEST_F(RemoteTest, RetriesWhatMayPassAndNothingElse) {
  for (const int code : {408, 429, 500, 503}) {
    for (const int when : {0, 2}) EXPECT_TRUE(Succeeds(ReadWith(Once(when, {.code = code, .body = "busy"}))));
    EXPECT_TRUE(
        FailsWith(ReadWith(Always({code})), "gave up after 3 attempts: the server answered " + std::to_string(code)));
    EXPECT_EQ(server.requests().size(), 3);
  }
  using enum absl::StatusCode;
  for (const auto& [code, kind] : {std::pair(400, kUnknown),
                                   {401, kUnauthenticated},
                                   {403, kPermissionDenied},
                                   {404, kNotFound},
                                   {304, kUnknown}}) {
    const absl::Status status = ReadWith(Once(1, {.code = code, .body = "Bearer secret"}));
    EXPECT_EQ(status.code(), kind);
    EXPECT_EQ(status.message().find("secret"), std::string::npos);
    EXPECT_EQ(server.requests().size(), 2);
  }
}

TEST_F(RemoteTest, WaitsAtLeastAsLongAsItIsTold) {
  const auto waited = [&](const TestServer::Fault& fault) {
    const auto start = std::chrono::steady_clock::now();
    ReadWith(fault).IgnoreError();
    return std::chrono::steady_clock::now() - start;
  };
  EXPECT_GE(waited(Once(1, {429, {{"Retry-After", "1"}}})), milliseconds(1000));
  EXPECT_GE(waited(Once(1, {429, {{"RateLimit", R"("api";r=9;t=290, "resolvers";r=0;t=1)"}}})), milliseconds(1000));
  EXPECT_TRUE(FailsWith(ReadWith(Always({429, {{"RateLimit", R"("resolvers"; r=0; t=900)"}}})), "told to wait 900 s"));
  options.first_wait = milliseconds(50);
  EXPECT_GE(waited(Always({503})), milliseconds(50 + 100));
  EXPECT_TRUE(FailsWith(
      ReadWith(
          Always({503, {{"Retry-After", "Sat, 01 Jan 2000 01:00:00 GMT"}, {"Date", "Sat, 01 Jan 2000 00:00:00 GMT"}}})),
      "told to wait 3600 s, which is too long"));
  const CancellationToken token;
  const CancellationScope scope(token);
  EXPECT_TRUE(absl::IsCancelled(ReadWith([&](int, const HttpRequest&, HttpReply& reply) {
    reply = {503, {{"Retry-After", "100"}}};
    token.Cancel();
  })));
}

TEST_F(RemoteTest, AsksForTheBytesOfTheFileItself) {
  EXPECT_TRUE(Succeeds(ReadWith({})));
  for (HttpRequest& request : server.requests()) EXPECT_EQ(request.headers["accept-encoding"], "identity");
}

TEST_F(RemoteTest, KeepsAFileThatComesWithoutRangesInTmpdir) {
  const auto whole = [&](int, const HttpRequest&, HttpReply& reply) { reply = server.ReplyTo({"/file", {}}); };
  const std::string folder = std::filesystem::temp_directory_path();
  // NOLINTBEGIN(concurrency-mt-unsafe)
  setenv("TMPDIR", "/no/such/folder", 1);
  EXPECT_TRUE(FailsWith(ReadWith(whole), "cannot make a file in TMPDIR"));
  setenv("TMPDIR", folder.c_str(), 1);
  // NOLINTEND(concurrency-mt-unsafe)
  EXPECT_TRUE(Succeeds(ReadWith(whole)));
}

TEST_F(RemoteTest, GoesOnFromWhereAConnectionWasDropped) {
  EXPECT_TRUE(Succeeds(ReadWith([](int, const HttpRequest&, HttpReply& reply) { reply.sent_bytes = 300; })));
  EXPECT_EQ(server.requests().at(2).headers["range"], "bytes=300-1999");
  for (const int when : {0, 1}) EXPECT_TRUE(Succeeds(ReadWith(Once(when, {.sent_bytes = -1}))));
  EXPECT_TRUE(FailsWith(ReadWith([](int, const HttpRequest&, HttpReply& reply) { reply.sent_bytes = 0; }),
                        "the connection was closed before the reply had ended"));
}

TEST_F(RemoteTest, CompletesShortRepliesAndRefusesWrongOnes) {
  const auto instead = [&](const std::string& range) {
    return [&, range](int index, const HttpRequest&, HttpReply& reply) {
      if (index == 2) reply = server.ReplyTo({"/file", {{"range", "bytes=" + range}}});
    };
  };
  EXPECT_TRUE(Succeeds(ReadWith(instead("2000-2000"))));
  EXPECT_TRUE(Succeeds(ReadWith(instead("1500-2500"))));
  EXPECT_TRUE(Succeeds(ReadWith(instead("0-9"))));
  EXPECT_TRUE(FailsWith(ReadWith(instead("2001-3999")), "another range than was asked for"));
  EXPECT_TRUE(Succeeds(
      ReadWith([](int, const HttpRequest&, HttpReply& reply) { reply.body.resize(reply.body.size() / 2 + 1); })));
  EXPECT_TRUE(
      FailsWith(ReadWith([](int, const HttpRequest&, HttpReply& reply) { reply.body.clear(); }), "ended too soon"));
  EXPECT_TRUE(FailsWith(ReadWith(Once(1, {.code = 206, .body = "x"})), "no valid Content-Range"));
  EXPECT_TRUE(FailsWith(ReadWith(Always({200, {{"Content-Encoding", "gzip"}}, "x"})), "Content-Encoding"));
}

TEST_F(RemoteTest, GivesUpOnAStallAndTriesAgain) {
  options.timeout = milliseconds(500);
  EXPECT_TRUE(Succeeds(ReadWith([](int index, const HttpRequest&, HttpReply& reply) {
    if (index == 1) reply.sent_bytes = 100, reply.stalls = true;
  })));
  options.attempts = 1;
  EXPECT_TRUE(FailsWith(ReadWith(Always({.sent_bytes = -1, .stalls = true})), "the server stalled for 500 ms"));
}

TEST_F(RemoteTest, DownloadsOnceFromAServerThatIgnoresRanges) {
  const HttpReply whole = server.ReplyTo({"/file", {}});
  EXPECT_TRUE(Succeeds(ReadWith(Always(whole))));
  EXPECT_EQ(server.requests().size(), 1);
  EXPECT_TRUE(Succeeds(ReadWith(Once(2, whole))));
  EXPECT_TRUE(Succeeds(ReadWith(Always({200, {{"Content-Length", ""}}, contents}))));
  EXPECT_EQ(MakeRemoteFileSystem(options)->Stat(server.url() + "/file")->size, 4000);
  // A broken download starts again, since the file may have changed.
  EXPECT_TRUE(Succeeds(ReadWith([&](int index, const HttpRequest&, HttpReply& reply) {
    reply = index == 0 ? HttpReply{.body = SampleBytes(4000, 1), .sent_bytes = 3000} : whole;
  })));
}

TEST_F(RemoteTest, NeverMixesTwoVersions) {
  for (const int64_t size : {4000, 100}) {
    for (const int64_t sent : {500, 2000}) {
      server.Put("/file", contents);
      EXPECT_TRUE(FailsWith(ReadWith([&](int index, const HttpRequest&, HttpReply& reply) {
                              if (index == 1) reply.sent_bytes = sent, server.Put("/file", SampleBytes(size, 1));
                            }),
                            "the file has changed on the server"));
    }
  }
}

TEST_F(RemoteTest, TrustsOnlyAStrongETagOrAnOldDate) {
  const auto with = [](const std::string& tag, const std::string& changed) {
    return [=](int, const HttpRequest&, HttpReply& reply) {
      reply.headers["ETag"] = tag;
      reply.headers["Date"] = "Sat, 01 Jan 2000 00:00:09 GMT";
      reply.headers["Last-Modified"] = "Sat, 01 Jan 2000 00:00:0" + changed + " GMT";
    };
  };
  for (const auto& [tag, changed, in_ranges] :
       {std::tuple("\"1\"", "9", true), {"W/\"1\"", "9", false}, {"", "9", false}, {"", "1", true}}) {
    EXPECT_TRUE(Succeeds(ReadWith(with(tag, changed))));
    EXPECT_EQ(server.requests().back().headers.contains("range"), in_ranges) << tag << changed;
  }
}

TEST_F(RemoteTest, ATokenFollowsARedirectOnlyWithinItsOrigin) {
  const auto redirect = [](const std::string& to) {
    return [=](int, const HttpRequest& request, HttpReply& reply) {
      if (request.target == "/moved") reply = {302, {{"Location", to}}, "moved"};
    };
  };
  const std::string moved = server.url() + "/moved";
  EXPECT_TRUE(Succeeds(ReadWith(redirect("file"), moved)));
  for (HttpRequest& request : server.requests()) EXPECT_EQ(request.headers["authorization"], "Bearer secret");

  TestServer other;
  other.SetFault(redirect(server.url() + "/file"));
  for (const std::string& to :
       {"http://localhost:" + std::to_string(server.port()) + "/file", other.url() + "/moved"}) {
    EXPECT_TRUE(Succeeds(ReadWith(redirect(to), moved)));
    for (const HttpRequest& request : server.requests())
      EXPECT_EQ(request.headers.contains("authorization"), request.target == "/moved");
  }
  EXPECT_FALSE(other.requests().at(0).headers.contains("authorization"));
  EXPECT_TRUE(FailsWith(ReadWith(redirect("moved"), moved), "redirects it more than 10 times"));
  EXPECT_TRUE(FailsWith(ReadWith(redirect("file://" + TemporaryPath("local")), moved), "no http or https URL"));
}

TEST_F(RemoteTest, ATokenStaysOneHeaderAndOffOpenNetworks) {
  options.token = [](const std::string&) { return "secret\r\nHost: other"; };
  EXPECT_EQ(ReadWith({}).message(), "the token has a character that a header cannot hold");
  for (const char* url : {"https://a.example", "http://LOCALHOST:1", "http://127.0.0.2", "http://[::1]/"})
    EXPECT_TRUE(internal::WebOrigin::Of(url)->IsPrivate()) << url;
  for (const char* url : {"http://a.example", "http://127.0.0.1.example", "http://localhost@a.example"})
    EXPECT_FALSE(internal::WebOrigin::Of(url)->IsPrivate()) << url;
}

TEST_F(RemoteTest, ObjectNamesArePercentEncoded) {
  server.Put("/bucket/a/../b c?#%41+é", contents);
  EXPECT_TRUE(Succeeds(ReadWith({}, "gs://bucket/a/../b c?#%41+é")));
  EXPECT_EQ(server.requests().at(0).target, "/bucket/a/../b%20c%3F%23%2541%2B%C3%A9");
  server.Put("/b c", contents);
  EXPECT_TRUE(Succeeds(ReadWith({}, server.url() + "/b c?x=%41")));
  EXPECT_EQ(server.requests().at(0).target, "/b%20c?x=%41");
  for (const char* path : {"gs://bucket", "gs://bucket/", "gs:///a", "gs://a?b/c", "gs://../a"})
    EXPECT_TRUE(FailsWith(ReadWith({}, path), "gs://BUCKET/OBJECT"));
  EXPECT_TRUE(absl::IsUnimplemented(MakeRemoteFileSystem(options)->Create("gs://bucket/a").status()));
}

}  // namespace
}  // namespace spool
