#include "server/access/credentials.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <ctime>
#include <memory>
#include <vector>

namespace ropewalk::server::access {
namespace {

template <typename T, auto kFree>
using Owned = std::unique_ptr<T, std::integral_constant<decltype(kFree), kFree>>;
using Certificate = Owned<X509, X509_free>;

Owned<BIO, BIO_free> Reader(const std::string& pem) {
  return Owned<BIO, BIO_free>(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
}

// Otherwise OpenSSL asks on the terminal.
int NoPassword(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

std::string TakeReason() {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "no reason given";
}

StatusOr<std::vector<Certificate>> ReadCertificates(const std::string& pem, const char* flag) {
  const auto reader = Reader(pem);
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509(reader.get(), nullptr, NoPassword, nullptr)) {
    certificates.emplace_back(next);
  }
  const bool at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  const std::string reason = TakeReason();
  if (!at_end) return InvalidArgument("{} has a damaged certificate: {}", flag, reason);
  if (certificates.empty()) return InvalidArgument("{} has no certificate in PEM form", flag);
  return certificates;
}

}  // namespace

Status CheckTlsMaterial(TlsMaterial& material) {
  ERR_clear_error();
  RW_ASSIGN_OR_RETURN(const auto chain, ReadCertificates(material.certificate_chain, "--tls-cert"));
  if (!material.client_ca.empty()) {
    RW_RETURN_IF_ERROR(ReadCertificates(material.client_ca, "--tls-client-ca").status());
  }
  const Owned<EVP_PKEY, EVP_PKEY_free> key(
      PEM_read_bio_PrivateKey(Reader(material.private_key).get(), nullptr, NoPassword, nullptr));
  if (key == nullptr) {
    return InvalidArgument("--tls-key has no private key in PEM form without a password");
  }
  X509* leaf = chain.front().get();
  if (X509_check_private_key(leaf, key.get()) != 1) {
    return InvalidArgument("--tls-key is not the key of the first certificate in --tls-cert");
  }
  // A context also refuses keys and signatures that are too weak.
  const Owned<SSL_CTX, SSL_CTX_free> context(SSL_CTX_new(TLS_server_method()));
  bool usable = context != nullptr && SSL_CTX_use_certificate(context.get(), leaf) == 1;
  for (size_t i = 1; i < chain.size() && usable; ++i) {
    usable = SSL_CTX_add1_chain_cert(context.get(), chain[i].get()) == 1;
  }
  if (!usable) return InvalidArgument("--tls-cert cannot be used: {}", TakeReason());

  std::tm expiry = {};
  ASN1_TIME_to_tm(X509_get0_notAfter(leaf), &expiry);
  material.expiry_unix_seconds = timegm(&expiry);
  if (material.expiry_unix_seconds <= std::time(nullptr)) {
    return InvalidArgument("--tls-cert expired on {}-{:02}-{:02}", expiry.tm_year + 1900,
                           expiry.tm_mon + 1, expiry.tm_mday);
  }
  return OkStatus();
}

}  // namespace ropewalk::server::access
