#include "job/remote/answer_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "inspect/environment.h"

namespace mpiwhy {

AnswerFile::AnswerFile() {
  const std::string home = variable(own_environment(), "HOME").value_or("");
  path_ = home + "/.mpiwhy-answer-XXXXXX";
  if (home.empty()) throw Error("HOME is not set, and the answer has to come through a file there");
  if (!Descriptor(mkostemp(path_.data(), O_CLOEXEC)))
    throw Error("no file for the answer can be made in {}: {}", home, error_text(errno));
}

AnswerFile::~AnswerFile() { unlink(path_.c_str()); }

void AnswerFile::read(bool is_last, const std::function<void(std::string_view line)>& take) {
  constexpr std::chrono::milliseconds kPeriod(200);
  const auto now = std::chrono::steady_clock::now();
  if (!is_last && now < read_at_ + kPeriod) return;
  read_at_ = now;
  // NFS shows what another node has written only to a new open, and zeros for pages still to come.
  const Descriptor file(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  if (lseek(file.get(), static_cast<off_t>(offset_), SEEK_SET) < 0) return;
  std::string text = read_to_end(file.get()).value_or("");
  text.resize(text.rfind('\n', text.find('\0')) + 1);
  offset_ += text.size();
  for (const std::string_view line : split(text, "\n")) take(line);
}

}  // namespace mpiwhy
