// Against a real server. NGINX_PROGRAM names the program, unless it is on the path.
#include <spool/plugin/remote.h>

#include <absl/strings/str_replace.h>

#include <fcntl.h>
#include <filesystem>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/io/conformance.h"
#include "tests/remote/server.h"

namespace spool {
namespace {

namespace fs = std::filesystem;

// Started by root, it would otherwise serve as a user who cannot read the files. Started by another, it stays that one.
constexpr const char* kNginxConfiguration = R"(
daemon off; user root; pid nginx.pid; events {}
http {
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  log_format short '$body_bytes_sent $scheme:$http_authorization';
  access_log access.log short;
  server {
    listen 127.0.0.1:PLAIN; listen 127.0.0.1:SECURE ssl;
    ssl_certificate certificate.pem; ssl_certificate_key key.pem;
    root files;
    location /whole/ { alias files/; max_ranges 0; }
    location /forbidden { return 403; }
    location /busy { return 503; }
    location /downgrade { return 302 http://127.0.0.1:PLAIN/a; }
  }
})";

// Its exit code, and all that it printed.
std::pair<int, std::string> Shell(const std::string& command) {
  std::FILE* const pipe = popen(("{ " + command + "; } 2>&1").c_str(), "r");
  std::string output;
  for (int byte = 0; (byte = std::fgetc(pipe)) != EOF;) output += static_cast<char>(byte);
  return {WEXITSTATUS(pclose(pipe)), output};
}

class Nginx {
 public:
  Nginx() {
    static int count = 0;
    folder_ = TemporaryPath("nginx" + std::to_string(++count));
    fs::create_directories(folder_ / "files");
    EXPECT_EQ(Shell("cd '" + folder_.string() +
                    "' && openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
                    "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem")
                  .first,
              0);
    // nginx takes over sockets that listen already, so there is no race for a port, and no wait for it to start.
    const int sockets[] = {ListenOnLoopback(plain_), ListenOnLoopback(secure_)};
    EXPECT_TRUE(Succeeds(WriteFile(folder_ / "nginx.conf",
                                   absl::StrReplaceAll(kNginxConfiguration, {{"PLAIN", std::to_string(plain_)},
                                                                             {"SECURE", std::to_string(secure_)}}))));
    const std::string command = R"(PATH=$PATH:/usr/sbin; program=${NGINX_PROGRAM:-nginx}; )"
                                R"(NGINX='100;101;' exec "$program" -e stderr -p "$0/" -c nginx.conf)";
    if ((process_ = fork()) == 0) {
      prctl(PR_SET_PDEATHSIG, SIGTERM);
      for (const int i : {0, 1}) fcntl(dup2(sockets[i], 100 + i), F_SETFL, O_NONBLOCK);
      execl("/bin/sh", "sh", "-c", command.c_str(), folder_.c_str(), nullptr);
      _exit(127);
    }
    for (const int socket : sockets) close(socket);
  }
  ~Nginx() {
    kill(process_, SIGTERM);
    waitpid(process_, nullptr, 0);
  }

  std::string http() const { return "http://127.0.0.1:" + std::to_string(plain_); }
  std::string https(const std::string& host = "127.0.0.1") const {
    return "https://" + host + ":" + std::to_string(secure_);
  }
  std::string certificate() const { return folder_ / "certificate.pem"; }
  std::string Local(const std::string& name) const { return folder_ / "files" / name; }

  void Put(const std::string& name, const std::string& contents) {
    ASSERT_TRUE(Succeeds(WriteFile(Local(name), contents)));
    // Its ETag is made of the size and the second of the change.
    fs::last_write_time(Local(name), fs::file_time_type::clock::now() - std::chrono::hours(++changes_));
  }

  // For each request so far: the bytes of its body, and then its scheme and authorization.
  std::string Log() const {
    // It serves one thing at a time, so it has logged the others when it answers this.
    MakeRemoteFileSystem()->Stat(http() + "/forbidden").IgnoreError();
    return ReadFile(folder_ / "access.log").value();
  }

 private:
  fs::path folder_;
  int plain_ = 0;
  int secure_ = 0;
  int changes_ = 0;
  pid_t process_;
};

Place OnNginx(std::string (*folder)(const Nginx&)) {
  const auto nginx = std::make_shared<Nginx>();
  return {MakeRemoteFileSystem({.ca_file = nginx->certificate()}), folder(*nginx),
          [nginx](const std::string& name, const std::string& contents) { nginx->Put(name, contents); }};
}

INSTANTIATE_TEST_SUITE_P(Nginx, ReadingConformanceTest,
                         testing::Values([] { return OnNginx([](const Nginx& nginx) { return nginx.https(); }); },
                                         [] {
                                           return OnNginx([](const Nginx& nginx) { return nginx.http() + "/whole"; });
                                         }));

class NginxTest : public testing::Test {
 protected:
  NginxTest() {
    static const absl::Status enabled = EnableRemoteFiles({.attempts = 2, .first_wait = {}});
    EXPECT_TRUE(Succeeds(enabled));
  }

  Nginx nginx;
};

TEST_F(NginxTest, OneTensorCostsTheHeaderAndItsOwnBlocks) {
  TensorMap tensors;
  for (int i = 10; i < 42; ++i) tensors[std::to_string(i)] = Full(250'000, i);
  ASSERT_TRUE(Succeeds(SaveSafetensors(tensors, nginx.Local("large.safetensors"))));
  const TensorFile file = TensorFile::Open(nginx.http() + "/large.safetensors").value();
  EXPECT_TRUE(Matches(file.Read("30").value(), tensors["30"]));

  // The first byte, the block with the header, and the five that a megabyte from 20 MB on lies in.
  EXPECT_TRUE(nginx.Log().starts_with("1 http:-\n262144 http:-\n1310720 http:-\n")) << nginx.Log();
  nginx.Put("large.safetensors", ReadFile(nginx.Local("large.safetensors")).value());
  EXPECT_TRUE(FailsWith(file.Read("40").status(), "\"40\": the file has changed on the server"));
}

TEST_F(NginxTest, ReadsShardsBesideTheirIndex) {
  const TensorMap tensors = {{"a", Sample(3)}, {"b", Sample({2, 2})}};
  ASSERT_TRUE(Succeeds(SaveSafetensors(tensors, nginx.Local("50% ?.safetensors.index.json"), {.shard_bytes = 1})));
  const auto loaded = LoadTensors(nginx.http() + "/50%25%20%3F.safetensors.index.json?key=a/b");
  ASSERT_TRUE(Succeeds(loaded.status()));
  EXPECT_TRUE(Matches(loaded->at("b"), tensors.at("b")));
}

TEST_F(NginxTest, ErrorsNameTheUrlWithoutItsSecrets) {
  const std::string with_password = "http://me:secret@" + nginx.http().substr(7);
  for (const auto& [name, why] : {std::pair("/forbidden", "the server answered 403: access is forbidden"),
                                  {"/missing", "the server answered 404: there is no such file"},
                                  {"/busy", "gave up after 2 attempts: the server answered 503"}}) {
    EXPECT_EQ(LoadTensors(with_password + name + "?key=secret").status().message(),
              "Load \"" + nginx.http() + name + "?...\": " + why);
  }
}

TEST_F(NginxTest, VerifiesTlsAndKeepsTheTokenFromPlainHttp) {
  nginx.Put("a", "text");
  EXPECT_TRUE(FailsWith(ReadFile(nginx.https() + "/a").status(), "the server's certificate is not trusted"));
  const auto files =
      MakeRemoteFileSystem({.token = [](const std::string&) { return "secret"; }, .ca_file = nginx.certificate()});
  EXPECT_TRUE(FailsWith(files->Open(nginx.https("localhost") + "/a").status(), "or is for another host"));
  EXPECT_EQ(ReadRange(*files->Open(nginx.https() + "/a").value(), 0, 4).value(), "text");
  EXPECT_TRUE(FailsWith(files->Open(nginx.https() + "/downgrade").status(), "from https to plain http"));
  EXPECT_NE(nginx.Log().find("https:Bearer secret"), std::string::npos);
  EXPECT_EQ(nginx.Log().find("http:Bearer"), std::string::npos);
}

TEST_F(NginxTest, TheToolAndTheExampleTakeUrls) {
  const std::string model = SPOOL_SOURCE_DIR "/tests/pytorch/tiny_gpt2";
  fs::copy(model, nginx.Local("gpt2"));
  const auto run = [&](const std::string& program, const std::string& arguments) {
    return Shell("SPOOL_HTTP_TOKEN=secret SSL_CERT_FILE='" + nginx.certificate() + "' '" + program + "' " + arguments);
  };
  const auto inspect = [&](const std::string& flags, const std::string& folder) {
    return run(SPOOL_INSPECT, flags + " '" + folder + "/model.safetensors'");
  };
  const auto gpt2 = [&](const std::string& folder) {
    return run(SPOOL_GPT2,
               "--steps=2 --context=8 --tokens=5 --model='" + folder + "' --text='" + folder + "/text.txt'");
  };
  const std::string url = nginx.https() + "/gpt2";
  EXPECT_EQ(inspect("", url), std::pair(0, inspect("", model).second));
  EXPECT_EQ(inspect("'--plugin=" SPOOL_REMOTE_PLUGIN "'", url), std::pair(0, inspect("", model).second));
  EXPECT_NE(inspect("'--plugin=" SPOOL_REMOTE_PLUGIN "'", url + "3").second.find("404"), std::string::npos);
  EXPECT_EQ(gpt2(url), std::pair(0, gpt2(model).second));
  EXPECT_EQ(nginx.Log().find("https:-"), std::string::npos);
}

}  // namespace
}  // namespace spool
