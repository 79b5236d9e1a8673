// The standard library's containers, and C++'s own traps for a debugger.
#include <array>
#include <cstring>
#include <map>
#include <set>
#include <string>
#include <vector>

struct Base { int shared = 1, inherited = 2; virtual ~Base() = default; };
struct Derived : Base { int shared = 3; std::vector<int> inner{8, 9}; private: int secret = 4; };

int main() {
    std::vector<int> numbers{1, 2, 3}, none, big(1000000, 7);
    std::vector<std::string> words{"one", "two"};
    std::vector<std::vector<float>> rows{{1.5f}, {2.5f, 3.5f}};
    std::string text = "caf\xc3\xa9 \"au\" lait, and more than fits in place\n";
    std::map<int, std::string> names{{2, "two"}, {1, "one"}, {3, "three"}};
    std::map<std::string, double> prices{{"tea", 1.5}};
    std::set<int> chosen{5, 4};
    std::array<short, 2> pair{6, 7};
    Derived derived;
    alignas(16) unsigned char noise[64];
    std::memset(noise, 0xab, sizeof noise);
    auto& bad_vector = *reinterpret_cast<std::vector<int>*>(noise);
    auto& bad_string = *reinterpret_cast<std::string*>(noise);
    auto& bad_map = *reinterpret_cast<std::map<int, std::string>*>(noise);
    int threads = 4;
    auto add = [threads, &numbers](int more) {
        return numbers[0] + threads + more;  // LAMBDA
    };
    return add(1);  // READY
}
