#include "preload/hold/apptainer.h"

#include <linux/limits.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "preload/hold/kept_variables.h"
#include "preload/hold/library_files.h"
#include "preload/hold/protocol.h"

namespace mpiwhy::preload {
namespace {

// A variable behind one of these reaches the container, whatever the options. Either program may
// have either name, and Apptainer is silent about the older prefix if both have the same value.
constexpr std::array<std::string_view, 2> kForwardPrefixes = {"APPTAINERENV_", "SINGULARITYENV_"};
constexpr std::string_view kAuditList = "LD_AUDIT";

// The loader would complain: an OCI runtime closes our descriptors, and their paths need /proc.
bool would_lose_descriptors(Strings words) {
  const auto lists_proc = [](std::string_view list) { return list.find("proc") != list.npos; };
  for (; *words != nullptr; ++words) {
    const std::string_view word = *words;
    if (word == "--oci" || (word.starts_with("--no-mount=") && lists_proc(word)) ||
        (word == "--no-mount" && lists_proc(or_empty(words[1]))))
      return true;
  }
  return lists_proc(or_empty(value_in(environ, "APPTAINER_NO_MOUNT"))) ||
         lists_proc(or_empty(value_in(environ, "SINGULARITY_NO_MOUNT")));
}

void forward(EnvironmentCopy& copy, std::string_view name, EnvironmentCopy::Parts value) {
  for (const std::string_view prefix : kForwardPrefixes) copy.set({prefix, name}, value);
}

std::string_view users_audit_list() {
  for (const char* name : {"APPTAINERENV_LD_AUDIT", "SINGULARITYENV_LD_AUDIT", "LD_AUDIT"}) {
    if (const char* value = value_in(environ, name)) return value;
  }
  return "";
}

void forward_ours(EnvironmentCopy& copy, std::string_view audit, std::string_view preload) {
  const std::string_view theirs = users_audit_list();
  forward(copy, kAuditList, {audit, theirs.empty() ? "" : ":", theirs});
  forward(copy, kAuditVariable, {preload});
  for (Strings each = kept_variables(); *each != nullptr; ++each) {
    const std::string_view entry = *each;
    const std::string_view name(entry.data(), entry.find('='));
    // Apptainer gives each value to a shell.
    if (entry.find_first_of("$`") == entry.npos)
      forward(copy, name, {after(entry, name.size() + 1)});
  }
  std::array<char, 16> pid{};
  std::snprintf(pid.data(), pid.size(), "%d", getpid());
  forward(copy, kContainerVariable, {pid.data()});
}

}  // namespace

bool is_apptainer() {
  const std::string_view name = program_invocation_short_name;
  return name == "apptainer" || name == "singularity";
}

void restart_apptainer(Strings arguments) {
  const std::string_view ours = our_libraries();
  std::array<char, PATH_MAX> program{};
  if (ours.empty() || readlink("/proc/self/exe", program.data(), program.size() - 1) <= 0) return;
  // A shell may have been given that name, and a loader may have been started in its place.
  const std::string_view path = program.data();
  if (after(path, path.rfind('/') + 1).starts_with("ld-") || path.ends_with("sh")) return;
  std::array<char, PATH_MAX> audit_path{};
  std::snprintf(audit_path.data(), audit_path.size(), "%.*s/%s",
                static_cast<int>(ours.rfind('/', ours.find(':'))), ours.data(),
                kAuditLibrary.data());
  const bool can_follow = !would_lose_descriptors(arguments);
  const LibraryFiles audit(can_follow ? audit_path.data() : "");
  const LibraryFiles preload(audit.paths().empty() ? "" : ours);
  const std::size_t room = 4 * size_of_kept_variables() + 2 * users_audit_list().size() + 2048;
  EnvironmentCopy::with(environ, room, [&](EnvironmentCopy& copy) {
    copy.edit_list(kPreloadVariable, "", ours);
    copy.edit_list(kAsanVariable, "", kAsanOption);
    copy.remove(kVariable);
    if (!preload.paths().empty()) forward_ours(copy, audit.paths(), preload.paths());
    if (copy.is_whole()) syscall(SYS_execve, program.data(), arguments, copy.get());
  });
}

}  // namespace mpiwhy::preload
