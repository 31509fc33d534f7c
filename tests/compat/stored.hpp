// The entries of a file of stored bytes, to be said to a worker or compared with what it says.
#pragma once

#include <cstring>
#include <fstream>
#include <map>
#include <sstream>

#include "tests/harness/harness.hpp"

namespace weir::test {

template <typename T>
Bytes bytes_of(const T& value) {
    Bytes bytes(sizeof value);
    std::memcpy(bytes.data(), &value, sizeof value);
    return bytes;
}

class Stored {
public:
    explicit Stored(const std::string& path) {
        std::ifstream file(path);
        std::string name;
        for (std::string line; std::getline(file, line);) {
            if (line.empty() || line[0] == '#') continue;
            std::istringstream words(line);
            if (line[0] != ' ') words >> name;
            for (std::string word; words >> word;) entries_[name].push_back(parse(word));
        }
    }

    // The present values of the parts that vary. One that is unset or short is filled with zeros.
    std::map<std::string, Bytes> values;

    Bytes fill(const std::string& name) {
        Bytes bytes;
        for (const Part& part : entries_.at(name)) {
            Bytes piece = part.variable.empty() ? part.bytes : values[part.variable];
            piece.resize(part.bytes.size());
            bytes.insert(bytes.end(), piece.begin(), piece.end());
        }
        return bytes;
    }

    // Takes the values of the parts that vary from `bytes`, and gives what they should then be.
    Bytes learn(const std::string& name, Bytes bytes) {
        bytes.resize(fill(name).size());
        auto at = bytes.begin();
        for (const Part& part : entries_.at(name)) {
            if (!part.variable.empty()) values[part.variable].assign(at, at + part.bytes.size());
            at += part.bytes.size();
        }
        return fill(name);
    }

private:
    struct Part {
        std::string variable;
        Bytes bytes;
    };

    static Part parse(const std::string& word) {
        if (const size_t colon = word.find(':'); word[0] == '<') {
            return {word.substr(1, colon - 1), Bytes(std::stoul(word.substr(colon + 1)))};
        }
        if (word.starts_with("00*")) return {"", Bytes(std::stoul(word.substr(3)))};
        Part part;
        for (size_t at = 0; at < word.size(); at += 2)
            part.bytes.push_back(std::stoul(word.substr(at, 2), nullptr, 16));
        return part;
    }

    std::map<std::string, std::vector<Part>> entries_;
};

}  // namespace weir::test
