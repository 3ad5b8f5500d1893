def relu(input):
    return type(input)([max(value, 0.0) for value in input.values])
