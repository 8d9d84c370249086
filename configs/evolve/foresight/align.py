def credit(own, other, t, gamma):
    past = sum(gamma ** (t - k) * own[k] for k in range(t))
    return gamma * past * other[t]
