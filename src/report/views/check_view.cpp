// What `mpiwhy check` prints: what a program would load here, and whether that clashes.
#include "base/containers.h"
#include "base/text.h"
#include "report/report.h"
#include "report/views/sentences.h"
#include "wording/allocators.h"

namespace mpiwhy {

std::string render_check(const Diagnosis& job, const TextStyle& style) {
  Page page(style);
  const Snapshot& process = job.processes.front();
  page.write(0, Tone::kStrong,
             fmt::format("{} would load {} here{}.", process.source,
                         counted(process.modules.size(), "file"),
                         job.findings.empty() ? ", and no clash is seen" : ""));
  std::vector<std::string> heaps;
  for (const Module& module : process.modules) {
    for (const Binding& binding : module.bindings) {
      if (binding.heap) add_once(heaps, allocator_label(process, *binding.heap));
    }
  }
  page.write(2, "malloc and free: " + (heaps.empty() ? "unknown" : list_in_words(heaps)));
  for (const Module& module : process.modules) {
    if (module.runtime) {
      page.write(2, fmt::format("{}: {}", module.runtime->family, module.path));
    } else if (style.all) {
      page.write(2, module.path);
    }
  }
  if (process.cuda && process.cuda->driver) page.write(2, "CUDA driver: " + *process.cuda->driver);
  for (const ScratchFolder& folder : process.surroundings.scratch) page.write(2, describe(folder));
  for (const Finding& finding : job.findings) write_finding(page, finding, "");
  write_unread(page, job);
  return page.text();
}

}  // namespace mpiwhy
