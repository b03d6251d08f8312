// Reads files over HTTP and HTTPS, and from Google Cloud Storage. Link spool::remote to use it.
#pragma once

#include <spool/io/block_cache.h>
#include <spool/io/file_system.h>

#include <chrono>
#include <functional>
#include <memory>
#include <string>

namespace spool {

struct RemoteOptions {
  // Gives the bearer token for a path that the program has named, or nothing. It is asked for each request, from any
  // thread. By default it is SPOOL_GCS_TOKEN for gs://, and SPOOL_HTTP_TOKEN for the others.
  //
  // A token goes only to that path's own scheme, host and port, and over plain HTTP only to this machine.
  std::function<std::string(const std::string& path)> token = {};
  // The certificates to trust, in PEM. By default it is SSL_CERT_FILE, or else those of the system.
  std::string ca_file = {};
  // By default it is STORAGE_EMULATOR_HOST, or else https://storage.googleapis.com.
  std::string gcs_endpoint = {};

  // A request is given up when this long passes without another kilobyte.
  std::chrono::milliseconds timeout = std::chrono::seconds(30);
  // How many requests in a row may bring nothing.
  int attempts = 5;
  // The wait after the first of those. It doubles each time.
  std::chrono::milliseconds first_wait = std::chrono::milliseconds(250);
  // If a server's Retry-After or RateLimit header asks for more than this, the read fails at once. Hugging Face counts
  // requests over five minutes.
  std::chrono::milliseconds longest_wait = std::chrono::minutes(5);

  // The cache of the blocks that have been fetched.
  BlockCacheOptions cache = {};
};

// From now on, every loader takes paths that start with http://, https:// and gs://. Call it once.
absl::Status EnableRemoteFiles(const RemoteOptions& options = {});

// The file system behind that, to register under your own scheme or to use directly.
std::shared_ptr<FileSystem> MakeRemoteFileSystem(const RemoteOptions& options = {});

}  // namespace spool
