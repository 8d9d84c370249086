# What the seats of Chameleon are told. `plain` is for an instruct model. `brief` saves tokens for a small model, which
# learns the format from SFT. A word in braces is filled in by the game.
plain:
  start: |-
    You are {role} in the game Chameleon. Players: {players}. Topic: {topic}
    All players know a secret word of that topic, except one, the chameleon. Each gives one clue about the word, and then all vote on who the chameleon is. The chameleon wins if it does not get the most votes, or if it does and then guesses the word. Otherwise the others win.
  knower: |-
    The word: {word}
    Your clue should show the others that you know it, without giving it away to the chameleon.
  chameleon: You are the chameleon. Keep that to yourself, and give a clue that fits in with the others.
  clue: Reply with only your clue, in a few words, and no explanation.
  vote: 'Now vote for the other player who seems most suspect. Reply with only one name, and no explanation: {others}.'
  guess: You were caught. What is the word? Reply with your one guess and nothing else.
brief:
  rules:
  - This is Chameleon. All but one player, the chameleon, know a secret word. Each gives one short clue, and then all
    vote in private on who the chameleon is. It wins if it is not caught, or if it then guesses the word.
  - One player is the chameleon and knows only the topic; the others know the word too. After a clue each, everybody names
    a suspect. The others win only if the chameleon gets the most votes and cannot guess the word.
  - Find the chameleon, who alone does not know the word. Give a clue that shows you know it without giving it away, then
    vote. A tie, a wrong accusation or a right guess at the word wins for the chameleon.
  start: '{rules}

    Players: {players}. You are {role}. Topic: {topic}'
  knower: 'The word: {word}'
  chameleon: You are the chameleon.
  clue: Your clue?
  vote: Who is the chameleon? Give one name.
  guess: You were caught. What is the word?
