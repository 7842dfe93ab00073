// Makes every path, those of std::filesystem too, UTF-8 when narrow and free of the limit of 260 characters.
//
// The documented switches for both are in a manifest, which an extension module cannot give python.exe, and the one for
// long paths also needs an administrator's setting. So this file defines the pointers through which the code that is
// linked with it calls these functions of Windows. Other modules of the process keep their own.
#include <windows.h>

#include <string>

namespace {

template <typename Function>
Function* original(const char* name) {
  return reinterpret_cast<Function*>(reinterpret_cast<void*>(GetProcAddress(GetModuleHandleW(L"kernel32"), name)));
}

#define ONNXQ_ORIGINAL(function) static const auto kOriginal = original<decltype(function)>(#function)

// A long path in the form that has no limit. Windows takes that form literally, so it is resolved first.
std::wstring unlimited(const wchar_t* path) {
  constexpr std::size_t kLongestPlain = MAX_PATH - 13;  // A folder must leave room for a short name.
  std::wstring full(GetFullPathNameW(path, 0, nullptr, nullptr), L'\0');
  full.resize(GetFullPathNameW(path, static_cast<DWORD>(full.size()), full.data(), nullptr));
  if (full.size() <= kLongestPlain || full.starts_with(LR"(\\?\)") || full.starts_with(LR"(\\.\)")) return path;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

HANDLE create_file(LPCWSTR path, DWORD access, DWORD sharing, LPSECURITY_ATTRIBUTES security, DWORD disposition,
                   DWORD flags, HANDLE model) {
  ONNXQ_ORIGINAL(CreateFileW);
  return kOriginal(unlimited(path).c_str(), access, sharing, security, disposition, flags, model);
}

BOOL create_directory(LPCWSTR path, LPSECURITY_ATTRIBUTES security) {
  ONNXQ_ORIGINAL(CreateDirectoryW);
  return kOriginal(unlimited(path).c_str(), security);
}

BOOL create_hard_link(LPCWSTR link, LPCWSTR target, LPSECURITY_ATTRIBUTES security) {
  ONNXQ_ORIGINAL(CreateHardLinkW);
  return kOriginal(unlimited(link).c_str(), unlimited(target).c_str(), security);
}

HANDLE find_first_file(LPCWSTR pattern, LPWIN32_FIND_DATAW found) {
  ONNXQ_ORIGINAL(FindFirstFileW);
  return kOriginal(unlimited(pattern).c_str(), found);
}

DWORD get_file_attributes(LPCWSTR path) {
  ONNXQ_ORIGINAL(GetFileAttributesW);
  return kOriginal(unlimited(path).c_str());
}

BOOL move_file(LPCWSTR from, LPCWSTR to, DWORD flags) {
  ONNXQ_ORIGINAL(MoveFileExW);
  return kOriginal(unlimited(from).c_str(), unlimited(to).c_str(), flags);
}

int to_wide(UINT page, DWORD flags, LPCCH text, int size, LPWSTR out, int room) {
  ONNXQ_ORIGINAL(MultiByteToWideChar);
  return page == CP_ACP ? kOriginal(CP_UTF8, flags & MB_ERR_INVALID_CHARS, text, size, out, room)
                        : kOriginal(page, flags, text, size, out, room);
}

int to_narrow(UINT page, DWORD flags, LPCWCH text, int size, LPSTR out, int room, LPCCH spare, LPBOOL used_spare) {
  ONNXQ_ORIGINAL(WideCharToMultiByte);
  if (page != CP_ACP) return kOriginal(page, flags, text, size, out, room, spare, used_spare);
  if (used_spare != nullptr) *used_spare = FALSE;
  return kOriginal(CP_UTF8, 0, text, size, out, room, nullptr, nullptr);
}

}  // namespace

extern "C" {
decltype(&CreateFileW) __imp_CreateFileW = create_file;
decltype(&CreateDirectoryW) __imp_CreateDirectoryW = create_directory;
decltype(&CreateHardLinkW) __imp_CreateHardLinkW = create_hard_link;
decltype(&FindFirstFileW) __imp_FindFirstFileW = find_first_file;
decltype(&GetFileAttributesW) __imp_GetFileAttributesW = get_file_attributes;
decltype(&MoveFileExW) __imp_MoveFileExW = move_file;
decltype(&MultiByteToWideChar) __imp_MultiByteToWideChar = to_wide;
decltype(&WideCharToMultiByte) __imp_WideCharToMultiByte = to_narrow;
}
