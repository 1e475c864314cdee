#include "io/json_walk.h"

#include <cstddef>
#include <utility>
#include <vector>
#include "absl/strings/str_cat.h"

namespace weir {
namespace {

using nlohmann::json;

class Walker final : public json::json_sax_t {
 public:
  explicit Walker(absl::FunctionRef<absl::Status(JsonPath, json&)> visit) : visit_(visit) {}

  const absl::Status& status() const { return status_; }

  bool null() override { return Visit(nullptr); }
  bool boolean(bool value) override { return Visit(value); }
  bool number_integer(number_integer_t value) override { return Visit(value); }
  bool number_unsigned(number_unsigned_t value) override { return Visit(value); }
  bool number_float(number_float_t value, const string_t&) override { return Visit(value); }
  bool string(string_t& value) override { return Visit(std::move(value)); }
  bool binary(binary_t&) override { return false; }  // JSON text has none.
  bool start_object(size_t) override { return Enter(json::object()); }
  bool start_array(size_t) override { return Enter(json::array()); }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }
  bool key(string_t& name) override {
    path_.back() = std::move(name);
    return true;
  }
  // The library's own message would quote a token of any length.
  bool parse_error(size_t position, const std::string&, const json::exception&) override {
    status_ = absl::InvalidArgumentError(absl::StrCat("malformed JSON near its byte ", position));
    return false;
  }

 private:
  static constexpr size_t kDeepest = 64;

  bool Visit(json value) {
    status_ = visit_(path_, value);
    return status_.ok();
  }

  bool Enter(json empty) {
    if (!Visit(std::move(empty))) return false;
    path_.emplace_back();
    if (path_.size() > kDeepest) status_ = absl::InvalidArgumentError("JSON is nested too deeply");
    return status_.ok();
  }

  bool Leave() {
    path_.pop_back();
    return true;
  }

  const absl::FunctionRef<absl::Status(JsonPath, json&)> visit_;
  std::vector<std::string> path_;
  absl::Status status_;
};

}  // namespace

absl::Status WalkJson(std::string_view text,
                      absl::FunctionRef<absl::Status(JsonPath, json&)> visit) {
  Walker walker(visit);
  json::sax_parse(text, &walker);
  return walker.status();
}

}  // namespace weir
