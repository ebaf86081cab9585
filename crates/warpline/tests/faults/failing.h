// Which call of a stand-in driver fails: call number STAND_IN_FAIL_AT of the function
// STAND_IN_FUNCTION, or of any function if that is empty. It gives the status STAND_IN_STATUS.
//
// Each function is counted apart, as background threads poll a varying number of times.

#include <cstdio>
#include <cstdlib>
#include <set>
#include <string>

struct Failing {
    std::string function = std::getenv("STAND_IN_FUNCTION");
    long calls = 0, fail_at = std::atol(std::getenv("STAND_IN_FAIL_AT"));
    int status = std::atoi(std::getenv("STAND_IN_STATUS"));
    std::set<std::string> seen;

    // The caller holds a lock.
    bool fails(const char* name) {
        if (seen.insert(name).second) std::printf("\nstand-in sees %s\n", name);
        bool chosen = (function.empty() || function == name) && ++calls == fail_at;
        if (chosen) std::printf("\nstand-in fails %s\n", name);
        std::fflush(stdout);
        return chosen;
    }
};
