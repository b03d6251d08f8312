#include <spool/base/message.h>
#include <spool/io/file_systems/file.h>
#include <spool/io/formats/json.h>
#include <spool/io/formats/json_string.h>

#include <set>
#include <vector>

namespace spool::internal {
namespace {

using nlohmann::json;

// Goes through the text without keeping it. The parser itself would let the later of two equal keys win.
class JsonChecker final : public json::json_sax_t {
 public:
  const absl::Status& status() const { return status_; }

  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(json::number_integer_t) override { return true; }
  bool number_unsigned(json::number_unsigned_t) override { return true; }
  bool number_float(json::number_float_t, const std::string&) override { return true; }
  bool string(std::string&) override { return true; }
  bool binary(json::binary_t&) override { return true; }

  bool start_object(size_t) override {
    constexpr size_t kDeepest = 16;
    keys_.emplace_back();
    return keys_.size() <= kDeepest || Refuse("its JSON is nested too deeply");
  }
  bool key(std::string& name) override {
    return keys_.back().insert(name).second || Refuse(Quoted(name), " is listed twice");
  }
  bool end_object() override {
    keys_.pop_back();
    return true;
  }
  bool start_array(size_t size) override { return start_object(size); }
  bool end_array() override { return end_object(); }

  bool parse_error(size_t position, const std::string&, const json::exception&) override {
    return Refuse("its JSON is not valid at byte ", position);
  }

 private:
  template <class... Parts>
  bool Refuse(const Parts&... why) {
    status_ = absl::DataLossError(Text("the file is damaged: ", why...));
    return false;
  }

  std::vector<std::set<std::string>> keys_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<json> ParseJsonObject(std::string_view text) {
  JsonChecker checker;
  if (!json::sax_parse(text.begin(), text.end(), &checker)) return checker.status();
  json parsed = json::parse(text.begin(), text.end(), nullptr, /*allow_exceptions=*/false);
  if (!parsed.is_object()) return absl::DataLossError("the file is damaged: its JSON is not an object");
  return parsed;
}

std::string JsonString(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace spool::internal
