#include <csignal>

#include "absl/strings/str_cat.h"
#include "tests/e2e/jobs.h"

namespace orrery {
namespace {

using testing::HasSubstr;
using testing::Not;

// Writes NAME.pem and NAME.key, signed by `authority` or else by itself.
void MakeCertificate(Sandbox& box, const std::string& name, const std::string& authority = "") {
  const std::string signed_by =
      absl::StrCat(" -CA ", authority, ".pem -CAkey ", authority, ".key -addext subjectAltName=IP:127.0.0.1");
  ASSERT_THAT(
      box.Shell(absl::StrCat("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=", name,
                             " -out ", name, ".pem -keyout ", name, ".key", authority.empty() ? "" : signed_by)),
      Succeeds());
}

TEST(Access, OnlyAListedTokenIsAdmittedAndNoneIsLogged) {
  Sandbox box;
  box.Write("tokens", "#somebody@example.com\r\nsesame-1 # Alice\r\n\r\n  sesame-2 \r\n#sesame-of-many-letters");
  box.Write("second", "sesame-2");
  box.Write("wrong", "sesame-of-many-letters\n");
  const auto server = StartSharedServer(box, "orreryd --token-file tokens");
  EXPECT_THAT(box.Orrery("--token-file tokens topology switch:2"), Succeeds());
  EXPECT_THAT(box.Orrery("--token-file second jobs result 1").out, HasSubstr("2 hosts"));
  EXPECT_THAT(box.Orrery("--token-file wrong jobs list"), Exits(1, "the token is not one of this server's"));
  for (const std::string flag : {"--tls-ca", "--tls-cert", "--tls-key", "--token-file"}) {
    EXPECT_THAT(box.Orrery(flag + " '' jobs list"), Exits(2, flag + ": the path is empty"));
  }
  box.Write("large.txt", std::string(100'000, '\n'));
  for (const char* command :
       {"jobs list", "jobs watch 1", "topology large.txt", "calibration list", "gnn list", "server status"}) {
    EXPECT_THAT(box.Orrery(command), Exits(1, "this server needs a token")) << command;
  }
  server->Signal(SIGTERM);
  EXPECT_THAT(server->Wait().err, Not(HasSubstr("sesame")));
  EXPECT_EQ(box.Shell("grep -r sesame \"$ORRERY_DATA_DIR/store\"").status, 1);
}

TEST(Access, TlsProvesTheServerAndMutualTlsTheClient) {
  Sandbox box;
  MakeCertificate(box, "ca");
  MakeCertificate(box, "other");
  MakeCertificate(box, "server", "ca");
  MakeCertificate(box, "alice", "ca");
  const std::string tls = "orreryd --tls-cert server.pem --tls-key server.key";
  auto server = StartSharedServer(box, tls);
  EXPECT_THAT(box.Orrery("--tls-ca ca.pem topology switch:2"), Succeeds());
  EXPECT_THAT(box.Shell("HOME=/nowhere orrery --tls-ca ca.pem jobs list"), Exits(1, "this server needs a token"));
  EXPECT_THAT(box.Orrery("jobs list"), Exits(1, "give --tls-ca"));
  const Finished distrustful = box.Orrery("--tls-ca other.pem jobs list");
  EXPECT_THAT(distrustful, Exits(1, "Check --tls-ca"));
  EXPECT_THAT(distrustful.err, testing::StartsWith("error: "));

  server.reset();
  server = StartSharedServer(box, tls + " --tls-client-ca ca.pem");
  EXPECT_THAT(box.Shell("HOME=/nowhere orrery --tls-ca ca.pem --tls-cert alice.pem --tls-key alice.key jobs result 1"),
              Succeeds());
  EXPECT_THAT(box.Orrery("--tls-ca ca.pem jobs list"), Exits(1, "cannot reach"));
  EXPECT_THAT(box.Orrery("--tls-ca ca.pem --tls-cert other.pem --tls-key other.key jobs list"),
              Exits(1, "cannot reach"));
}

TEST(Access, JobsRunOnAfterARootHasGone) {
  Sandbox box;
  box.Write("root/file", "");
  const auto server = StartSharedServer(box, "orreryd --allow-root root");
  RemoveTree(box.folder() / "root");
  EXPECT_THAT(box.Orrery("topology switch:2"), Succeeds());
}

TEST(Access, AnOpenAddressNeedsProtectionOrAFlag) {
  Sandbox box;
  // In a network of its own, which nothing can reach.
  const std::string open = "unshare -rn orreryd --listen 0.0.0.0:0";
  if (box.Shell("unshare -rn true").status != 0) GTEST_SKIP() << "this system has no user namespaces";
  box.Write("tokens", "sesame\n");
  EXPECT_THAT(box.Shell(open), Exits(2, "or else --insecure"));
  for (const auto& [flags, warning] :
       {std::pair(" --token-file tokens", "travel in clear"), std::pair(" --insecure", "whoever can connect")}) {
    const auto server = box.Start(open + flags);
    EXPECT_THAT(server->AwaitLine("warning: "), HasSubstr(warning));
    EXPECT_THAT(server->AwaitLine("is listening on "), HasSubstr("0.0.0.0:"));
  }
}

TEST(Access, AServerRefusesToStartWithProtectionThatWouldNotWork) {
  Sandbox box;
  MakeCertificate(box, "a");
  MakeCertificate(box, "b");
  box.Write("labels", "#alice\n# sesame-of-many-letters\n");
  box.Write("marked", "\xEF\xBB\xBFsesame-1\n");
  box.Write("glued", "sesame#of-many-letters\n");
  box.Write("blank", "\n\n");
  box.Write("spaced", "sesame-1\nbob sesame-2\n");
  box.Write("team/tokens", "sesame-1\n");
  for (const auto& [flags, complaint] : std::map<std::string, std::string>{

           {"--allow-root absent", "absent is not a folder"},
           {"--token-file labels", "labels holds no token"},
           {"--token-file marked", "marked:1: a line holds one token"},
           {"--token-file glued", "glued:1: '#' starts a comment"},
           {"--allow-insecure", "--allow-insecure"},
           {"--token-file blank", "blank holds no token"},
           {"--token-file ''", "--token-file"},
           {"--token-file spaced", "spaced:2: a line holds one token"},
           {"--token-file team/tokens --allow-root team", "any client could read it"},
           {"--data-dir team/data --allow-root team", "any client could read it"},
           {"--tls-cert a.pem", "need each other"},
           {"--tls-client-ca a.pem", "--tls-client-ca needs --tls-cert"},
           {"--tls-cert a.key --tls-key a.key", "a.key holds no certificate"},
           {"--tls-cert a.pem --tls-key a.pem", "a.pem holds no private key"},
           {"--tls-cert a.pem --tls-key b.key", "b.key is not the key of the certificate a.pem"}}) {
    const Finished refused = box.Shell("orreryd --listen 127.0.0.1:0 " + flags);
    EXPECT_THAT(refused, Exits(2, complaint));
    EXPECT_THAT(refused.err, Not(HasSubstr("sesame")));
  }
  EXPECT_FALSE(IsFolder(box.data_dir()));
}

}  // namespace
}  // namespace orrery
