#include "base/os/credentials.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"

namespace orrery {
namespace {

using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;
using PrivateKey = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;

absl::StatusOr<std::string> ReadCredentialText(const Path& file) {
  ASSIGN_OR_RETURN(const SharedBytes bytes, SharedBytes::Read(file));
  return At(file.native(), DecodeText(bytes.view()));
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
  ASSIGN_OR_RETURN(text, ReadCredentialText(path));
  auto certificate = ParsePem<Certificate>(text, PEM_read_bio_X509, X509_free);
  if (!certificate) return BadInput(path, " holds no certificate in PEM form");
  return certificate;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ReadTokens(const Path& file) {
  constexpr size_t kLongestToken = 4096;
  ASSIGN_OR_RETURN(const std::string text, ReadCredentialText(file));
  std::vector<std::string> tokens;
  int number = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    const std::string_view token = absl::StripAsciiWhitespace(line);
    // A random token may start with the same sign, but has no spaces and is longer than a name.
    if (token.starts_with('#') && (token.size() < 16 || token.find_first_of(" \t") != std::string_view::npos)) continue;
    if (token.size() > kLongestToken || !std::ranges::all_of(token, absl::ascii_isgraph)) {
      return BadInput(file.native(), ":", number, ": a line holds one token of at most ", kLongestToken,
                      " ASCII characters, without spaces");
    }
    if (!token.empty()) tokens.emplace_back(token);
  }
  if (tokens.empty()) return BadInput(file.native(), " holds no token; `openssl rand -hex 32` makes one");
  return tokens;
}

absl::StatusOr<TlsFiles> ReadTlsFiles(const TlsFiles& paths) {
  TlsFiles texts;
  if (paths.certificate.empty() != paths.key.empty()) return BadInput("--tls-cert and --tls-key need each other");
  if (!paths.authorities.empty()) RETURN_IF_ERROR(ReadCertificate(paths.authorities, texts.authorities).status());
  if (paths.certificate.empty()) return texts;
  ASSIGN_OR_RETURN(const Certificate certificate, ReadCertificate(paths.certificate, texts.certificate));
  ASSIGN_OR_RETURN(texts.key, ReadCredentialText(paths.key));
  const auto key = ParsePem<PrivateKey>(texts.key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (!key) return BadInput(paths.key, " holds no private key in PEM form, or one with a passphrase");
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    return BadInput(paths.key, " is not the key of the certificate ", paths.certificate);
  }
  return texts;
}

}  // namespace orrery
