#include "util/secrets.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "gmock/gmock.h"
#include "google/protobuf/struct.pb.h"
#include "util/message_text.h"
#include "util/text.h"

namespace gpucompat {
namespace {

std::string Repeated(const std::string& piece, std::size_t bytes) {
  std::string text;
  while (text.size() < bytes) text += piece;
  return text;
}

// What stands between « and » is the secret.
void ExpectMasked(const std::string& marked) {
  const std::string text = absl::StrReplaceAll(marked, {{"«", ""}, {"»", ""}});
  std::string masked = marked;
  for (std::size_t at = 0; (at = masked.find("«")) != std::string::npos;) {
    masked.replace(at, masked.find("»") + std::string("»").size() - at, "***");
  }
  EXPECT_EQ(MaskSecrets(text), masked);
  EXPECT_EQ(MaskSecrets(masked), masked);
}

TEST(MaskSecrets, TakesOutTheSecretAndNothingAroundIt) {
  for (const char* marked : {
           "cannot fetch https://«me:hunter2»@example.org/simple: 401",
           "git+https://«hunter2»@example.org/a/b.git@v1.2",
           "https://«hunter2:x-oauth-basic»@example.org",
           "https://«me@example.org:p@ss'w%2Frd»@example.org/x",
           "https://«ci:hunter2/b64»@example.org/a.git",
           "https://«me:$ecret1»@example.org",
           "redis://«:hunter2»@db:6379 ssh://«me:hunter2»@db",
           "cut short: https://«me:hunt»",
           "https://example.org/a?X-Amz-Expires=60&X-Amz-Signature=«0a1b»&x=1",
           "https://example.org/a?sv=2022&amp;sig=«a%2Bb» next",
           "https://example.org/a?token=«hunter2»&page=2",
           "https://example.org/a?k=«0123456789abcdefABCDEF»",
           "https://example.org/t/«ab-01234567-0123-0123-0123-0123456789ab»/main",
           "['torchrun', 'HF_TOKEN=«hf_hunter2»']",
           "PGPASSWORD=«1234» AWS_SECRET_ACCESS_KEY=«/aB+c=» make",
           "WANDB_KEY=«abc» DB_PASS=«abc» MYSQL_PWD=«abc» KEY=«abc» HF_TOKEN_READ=«abc»",
           "LD_LIBRARY_PATH=/a GH_PAT=«abc» KEYRING=x MY_KEY2=«abc»",
           "host=db password='«two words»' user=me",
           "export API_KEY=\"«a \\\" b»\"; run",
           "login(token=«hunter2»), password = «abc»",
           "os.environ['HF_TOKEN'] = '«hunter2»'",
           R"({"apiKey": "«hunter2»", "n": 1, 'client_secret':'«abc»'})",
           R"({\"access_token\": \"«hunter2»\"})",
           "password: «swordfish»\nX-Api-Key: «a1b2» was refused",
           "TOKEN=\"«left open»",
           "serve --api-key «hunter2» --port 80 --hf-token=«abc»",
           "['serve', '--password', '«two words»', '--port']",
           "ENV NPM_TOKEN «hunter2»",
           "pdm config pypi.private.password «hunter2»",
           "curl -H 'Authorization: Bearer «abc»' -u me:«hunter2» example.org",
           "{'authorization': 'Basic «bWU6cHc=»'}",
           "Authorization: «hunter2»",
           "Cookie: «id=1; session=abc»",
           "docker login -u me -p «hunter2» example.org",
           "machine example.org login me password «hunter2»",
           "-----BEGIN EC PRIVATE KEY-----«\nabc\n»-----END EC PRIVATE KEY-----",
       }) {
    ExpectMasked(marked);
  }
}

TEST(MaskSecrets, KnowsTokensByTheirShape) {
  const std::string body = Repeated("a1B2", 36);
  for (const std::string& token :
       {"hf_" + body, "ghp_" + body, "github_pat_" + body, "glpat-" + body, "sk-" + body,
        "sk-proj-" + body, "nvapi-" + body, "xoxb-" + body, "AKIA" + Repeated("A1", 16),
        absl::StrCat(Repeated(absl::StrCat("eyJ", body, "."), 80), body),
        "gpucompat-host-" + Repeated("0f", 64)}) {
    ExpectMasked(absl::StrCat("refused \x1b[1m «", token, "», sorry"));
  }
}

TEST(MaskSecrets, LeavesHarmlessText) {
  for (const char* text : {
           "TOKENIZERS_PARALLELISM=false max_tokens=5 tokenizer=gpt2 num_token=512",
           "tiktoken==0.7.0 tiktoken=0.7.0 secret==1.0 tiktoken: 0.7.0",
           "use_auth_token=True, token=None, eos_token='</s>', pad_token_id=0, cls_token='[CLS]'",
           "PWD=/work key=value sort_key=name KEYRING=x",
           "HF_TOKEN_PATH=/Data/T GOOGLE_APPLICATION_CREDENTIALS=/etc/Key.json",
           "TOKEN=$TOKEN A_TOKEN=${A} B_TOKEN=\"$B\" --token ${{ secrets.HF }} TOKEN= make",
           "git+https://ci:$TOKEN@example.org/a.git https://${USER}:${PASS}@example.org",
           "https://${TOKEN}@example.org git+ssh://git@example.org/a.git",
           "https://example.org:8443/a.git@v1 http://[::1]:80/a@b http://localhost:8080",
           "['https://example.org','me@example.org']",
           "docker://ubuntu:22.04@sha256:0123456789abcdef0123456789abcdef docker://ubuntu:jammy",
           "https://example.org/a?hl=en&ref=0123456789abcdef0123456789abcdef#sha256=0123",
           "pkg:pypi/vllm@0.6.3 torch @ https://example.org/torch-2.1.0%2Bcu118.whl",
           "/etc/read.token: No such file or directory",
           "cannot save the credential: /var/lib/Agent: Permission denied",
           "unexpected token: end",
           "give --token-file token, or --require-read-credential to the service",
           "--password --verbose --secret /run/secrets/a",
           "docker run --user 1000:1000 -p 80:80 image",
           "c10::Token::Token() hf_hub_download task-0123456789abcdef0123456789abcdef",
       }) {
    EXPECT_EQ(MaskSecrets(text), text);
  }
}

TEST(MaskSecrets, TakesLinearTime) {
  for (const char* piece : {"://a:b", "://a@", "token", "token=", "token='", "token:1 ", "--token ",
                            "?a=", "curl ", "login -p a ", "login a password b ", "eyJaaaaaaaaaa",
                            "token=${{ ", "-----BEGIN PRIVATE KEY-----"}) {
    const std::string text = Repeated(piece, std::size_t{1} << 19U) + " @ token";
    const absl::Time start = absl::Now();
    MaskSecrets(text);
    EXPECT_LT(absl::Now() - start, absl::Seconds(20)) << piece;  // Quadratic would take minutes.
  }
}

TEST(MaskSecrets, IsPartOfPrintableAndReachesAllOfAMessage) {
  EXPECT_EQ(Printable(Printable("TOKEN=hunter2\nnext")), "TOKEN=***\\x0anext");
  google::protobuf::ListValue list;
  list.add_values()->mutable_list_value()->add_values()->set_string_value("TOKEN=hunter2");
  MaskSecretsIn(list);
  EXPECT_EQ(list.values(0).list_value().values(0).string_value(), "TOKEN=***");
}

}  // namespace
}  // namespace gpucompat
