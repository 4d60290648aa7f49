#include "image/image_store.h"

#include <algorithm>
#include <utility>

#include "base/containers.h"
#include "base/text.h"
#include "image/debuginfod.h"

namespace mpiwhy {
namespace {

// The ELF header's fields for sections change when a file is stripped; the rest does not.
bool same_first_page(const ElfFile& file, Bytes page) {
  const std::uint64_t size = file.head().segment(PT_LOAD)->p_filesz - sizeof(Elf64_Ehdr);
  const Bytes loaded = slice(page, sizeof(Elf64_Ehdr), size);
  return as_text(slice(file.bytes(), sizeof(Elf64_Ehdr), loaded.size())) == as_text(loaded);
}

// Why this file cannot stand for the one that was loaded, if it cannot.
std::optional<std::string> objection(const ElfFile& file, const ImageRequest& request,
                                     const std::string& loaded_id) {
  for (const Elf64_Phdr& load : file.head().loads()) {
    if (load.p_offset + load.p_filesz > file.bytes().size()) return "is cut short";
  }
  const std::string& id = file.head().build_id;
  if (!loaded_id.empty()) {
    if (id == loaded_id) return std::nullopt;
    return fmt::format("was rebuilt or replaced: its build id is now {}", id.empty() ? "none" : id);
  }
  if (!same_first_page(file, request.first_page)) {
    return "was rebuilt or replaced: its first page differs from the one in memory";
  }
  if (file.path() == request.path && request.dumped_at && file.modified() > *request.dumped_at) {
    return "is newer than the core, and no build id shows it to be the same";
  }
  return std::nullopt;
}

}  // namespace

Known<Image*> ImageStore::find(const ImageRequest& request) {
  const auto head = ElfHead::parse(request.first_page);
  const std::string id = head ? head->build_id : "";
  if (const auto known = by_build_id_.find(id); known != by_build_id_.end())
    return accepted_for_[request.path] = known->second;

  // A file that is merely nearby, or that has another name, needs more proof than its name.
  const std::string_view name = base_name(request.path);
  std::vector<std::string> paths;
  if (!sysroot_.empty()) paths = {sysroot_ + request.path, fmt::format("{}/{}", sysroot_, name)};
  // Without a build id, our own file of that name may only look like the container's.
  const std::string own_path = request.root + request.path;
  if (!request.root.empty() && !id.empty()) paths.push_back(request.path);
  paths.push_back(own_path);
  if (head) paths.insert(paths.end(), request.elsewhere.begin(), request.elsewhere.end());
  std::copy_if(files_.begin(), files_.end(), std::back_inserter(paths),
               [&](const std::string& file) { return !id.empty() || base_name(file) == name; });

  std::string reason;
  std::string rejected;
  bool may_ask = true;
  for (std::size_t index = 0; index < paths.size(); ++index) {
    const std::string path = paths[index];
    Known<Image*> image = open(path);
    const auto problem = image ? objection((*image)->file(), request, id) : image.reason();
    if (!problem) {
      if (!id.empty()) by_build_id_[id] = accepted_for_[request.path] = *image;
      return image;
    }
    if (path == own_path) {
      reason = *problem;
    } else if (path != request.path && base_name(path) == name &&
               (image || contains(files_, path))) {
      rejected = fmt::format("; {} is not the file that was loaded", path);
    }
    if (index + 1 < paths.size() || !std::exchange(may_ask, false)) continue;
    if (auto served = ask_debuginfod(Served::kProgram, id)) paths.push_back(std::move(*served));
  }
  return Unknown{fmt::format("{}{}. Give {} with --sysroot or --file{}", reason, rejected,
                             id.empty() ? "the original" : "the one with build id " + id,
                             debuginfod_remark())};
}

Image* ImageStore::find_again(const std::string& path, Bytes top) const {
  const auto known = accepted_for_.find(path);
  if (known == accepted_for_.end()) return nullptr;
  const ElfFile& file = known->second->file();
  const auto lies_beyond = [&](const Elf64_Phdr& each) {
    return each.p_type == PT_NOTE && each.p_offset + each.p_filesz > top.size();
  };
  const auto accepted = by_build_id_.find(file.head().build_id);
  const bool is_same = accepted != by_build_id_.end() &&
                       find_first(file.head().segments, lies_beyond) == nullptr &&
                       as_text(file.bytes()).starts_with(as_text(top));
  return is_same ? accepted->second : nullptr;
}

Image* ImageStore::adopt(std::string bytes) {
  // Each sample of each rank brings the same vDSO.
  Image*& known = by_contents_[std::hash<std::string>()(bytes)];
  if (known != nullptr && as_text(known->file().bytes()) == bytes) return known;
  try {
    known = &images_.emplace_back(ElfFile::from_bytes(std::move(bytes)), sysroot_);
    return known;
  } catch (const Error&) {
    return nullptr;
  }
}

Known<Image*> ImageStore::open(const std::string& path) {
  if (!by_path_.contains(path)) {
    try {
      by_path_.emplace(path, &images_.emplace_back(ElfFile::open(path), sysroot_));
    } catch (const Error& error) {
      by_path_.emplace(path, Unknown{error.what()});
    }
  }
  return by_path_.at(path);
}

}  // namespace mpiwhy
