// Tables of faults: each row breaks a healthy stand-in host, and says what doctor must answer.
#pragma once

#include <functional>

#include "tests/host/fake_host.h"

namespace gpucompat::test {

struct Fault {
  const char* why;
  std::function<void(FakeHost&)> make;
  v1::Verdict verdict;
  const char* cause;
  const char* message;
  const char* fix;
};

inline void ExpectEach(const std::function<void(FakeHost&)>& healthy,
                       const std::vector<Fault>& faults) {
  for (const Fault& fault : faults) {
    SCOPED_TRACE(fault.why);
    FakeHost host;
    healthy(host);
    fault.make(host);
    const v1::DoctorResponse reply = host.Examine();
    EXPECT_EQ(reply.verdict(), fault.verdict) << Messages(reply);
    EXPECT_EQ(reply.cause(), fault.cause);
    EXPECT_THAT(Messages(reply), testing::HasSubstr(fault.message));
    EXPECT_THAT(FirstFix(reply), testing::HasSubstr(fault.fix));
  }
}

inline constexpr v1::Verdict kWorks = v1::VERDICT_COMPATIBLE;
inline constexpr v1::Verdict kFails = v1::VERDICT_INCOMPATIBLE;

inline void MakeTorch(FakeHost& host) {
  host.Driver("550.54.14", {"NVIDIA A100-SXM4-80GB"});
  host.Package("torch", "2.6.0");
  host.Write(host.site() + "/torch/version.py",
             "__version__ = '2.6.0+cu124'\ncuda: Optional[str] = '12.4'\n");
  host.Library(host.site() + "/torch/lib",
               {.soname = "libtorch_cuda.so",
                .needed = {"libc10.so", "libcudart.so.12", "libcusparse.so.12", "libcudnn.so.9"},
                .rpath = "$ORIGIN:$ORIGIN/../../nvidia/cuda/lib:$ORIGIN/../../nvidia/cudnn/lib",
                .fatbin = Fatbin({"sm_70", "sm_80"})});
  host.Library(host.site() + "/torch/lib",
               {.soname = "libc10.so", .exports = {"_ZN3c105Error4whatEv", "aoti_torch_get_dim"}});
  const std::string wheels = host.site() + "/nvidia/";
  host.Cuda(wheels + "cuda/lib", "12.4.127");
  host.Library(wheels + "cuda/lib", {.soname = "libcusparse.so.12",
                                     .needed = {"libnvJitLink.so.12"},
                                     .runpath = "$ORIGIN/../../nvjitlink/lib",
                                     .imports = {"__nvJitLinkComplete_12_4"}});
  host.Library(wheels + "nvjitlink/lib",
               {.soname = "libnvJitLink.so.12", .exports = {"__nvJitLinkComplete_12_4"}});
  host.Cudnn(wheels + "cudnn/lib", "9.1.0");
}

}  // namespace gpucompat::test
