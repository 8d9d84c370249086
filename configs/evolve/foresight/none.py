def credit(own, other, t, gamma):
    return 0.0
