#include "base/os/credentials.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace orrery {
namespace {

using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;
using PrivateKey = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;

absl::StatusOr<std::string> ReadWhole(const Path& file) {
  ASSIGN_OR_RETURN(const SharedBytes bytes, SharedBytes::Read(file));
  return std::string(bytes.view());
}

template <typename Owner, typename Read>
Owner ParsePem(const std::string& text, Read read, typename Owner::deleter_type release) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> source(BIO_new_mem_buf(text.c_str(), -1), BIO_free);
  // Without this, OpenSSL would ask for a passphrase on the terminal.
  const auto no_passphrase = [](char*, int, int, void*) { return -1; };
  Owner parsed(read(source.get(), nullptr, no_passphrase, nullptr), release);
  ERR_clear_error();
  return parsed;
}

absl::StatusOr<Certificate> ReadCertificate(const std::string& path, std::string& text) {
  ASSIGN_OR_RETURN(text, ReadWhole(path));
  auto certificate = ParsePem<Certificate>(text, PEM_read_bio_X509, X509_free);
  if (!certificate) return BadInput(path, " holds no certificate in PEM form");
  return certificate;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ReadTokens(const Path& file) {
  constexpr size_t kLongestToken = 4096;
  constexpr size_t kShortestBeforeSign = 32;
  ASSIGN_OR_RETURN(const std::string text, ReadWhole(file));
  std::vector<std::string> tokens;
  int number = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    const size_t comment = line.find('#');
    const std::string_view token = absl::StripAsciiWhitespace(line.substr(0, comment));
    if (token.size() > kLongestToken || !std::ranges::all_of(token, absl::ascii_isgraph)) {
      return BadInput(file.native(), ":", number, ": a line holds one token of at most ", kLongestToken,
                      " ASCII characters, without spaces or a byte order mark");
    }
    // If the sign was meant as part of a password, what is left of that could be guessed.
    if (!token.empty() && token.size() < kShortestBeforeSign && comment != std::string_view::npos &&
        !absl::ascii_isspace(line[comment - 1])) {
      return BadInput(file.native(), ":", number, ": '#' starts a comment, which would cut this token short");
    }
    if (!token.empty()) tokens.emplace_back(token);
  }
  if (tokens.empty()) return BadInput(file.native(), " holds no token; `openssl rand -hex 32` makes one");
  return tokens;
}

absl::StatusOr<std::string> NewToken() {
  std::array<char, 32> bytes{};
  if (RAND_bytes(reinterpret_cast<unsigned char*>(bytes.data()), bytes.size()) != 1) {
    return absl::InternalError("the system gave no random bytes for a token");
  }
  return absl::BytesToHexString({bytes.data(), bytes.size()});
}

absl::StatusOr<TlsFiles> ReadTlsFiles(const TlsFiles& paths) {
  TlsFiles texts;
  if (paths.certificate.empty() != paths.key.empty()) return BadInput("--tls-cert and --tls-key need each other");
  if (!paths.authorities.empty()) RETURN_IF_ERROR(ReadCertificate(paths.authorities, texts.authorities).status());
  if (paths.certificate.empty()) return texts;
  ASSIGN_OR_RETURN(const Certificate certificate, ReadCertificate(paths.certificate, texts.certificate));
  ASSIGN_OR_RETURN(texts.key, ReadWhole(paths.key));
  const auto key = ParsePem<PrivateKey>(texts.key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (!key) return BadInput(paths.key, " holds no private key in PEM form, or one with a passphrase");
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    return BadInput(paths.key, " is not the key of the certificate ", paths.certificate);
  }
  return texts;
}

}  // namespace orrery
