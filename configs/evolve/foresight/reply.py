def credit(own, other, t, gamma):
    answer = other[t + 1] if t + 1 < len(other) else 0.0
    return own[t] * answer
