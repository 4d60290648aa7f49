// What `mpiwhy check` prints: what a program would load here, and whether that clashes.
#include "base/containers.h"
#include "base/text.h"
#include "report/views/sections.h"
#include "report/views/views.h"
#include "wording/allocators.h"

namespace mpiwhy {

void check_view(Document& document, const Diagnosis& job) {
  const Snapshot& process = job.processes.front();
  document.title = job.lead() != nullptr ? title_of(*job.lead()) : "No clash is seen";
  document.write(0, Tone::kStrong,
                 fmt::format("{} would load {} here{}.", process.source,
                             counted(process.modules.size(), "file"),
                             job.findings.empty() ? ", and no clash is seen" : ""));
  std::vector<std::string> heaps;
  for (const Module& module : process.modules) {
    for (const Binding& binding : module.bindings) {
      if (binding.heap) add_once(heaps, allocator_label(process, *binding.heap));
    }
  }
  document.write(2, "malloc and free: " + (heaps.empty() ? "unknown" : list_in_words(heaps)));
  for (const Module& module : process.modules) {
    if (module.runtime) {
      document.write(2, fmt::format("{}: {}", module.runtime->family, module.path));
    } else if (document.shows_all()) {
      document.write(2, module.path);
    }
  }
  if (process.cuda && process.cuda->driver)
    document.write(2, "CUDA driver: " + *process.cuda->driver);
  for (const ScratchFolder& folder : process.surroundings.scratch)
    document.write(2, describe(folder));
  for (const Finding& finding : job.findings) write_finding(document, job, finding);
  write_unread(document, job);
}

}  // namespace mpiwhy
