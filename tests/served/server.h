// A server of remote devices, on a thread of this process.
#pragma once

#include <spool/devices/remote_devices.h>

#include <thread>

namespace spool {

class ServerThread {
 public:
  ~ServerThread() {
    ranks_[0] = {};
    thread_.join();
  }

  Device device() const { return ConnectDevices(ranks_[0]).value().front(); }

 private:
  std::vector<Communicator> ranks_ = ConnectThreads(2);
  std::thread thread_{[this] { ServeDevices(ranks_[1]).IgnoreError(); }};
};

}  // namespace spool
